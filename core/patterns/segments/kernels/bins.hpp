// Adds narrow rows that have been partitioned into bins. A team owns a piece of a bin, and has the
// sums of all the bin's rows in scratch. The lanes that name the same row first add up their terms,
// and then the subgroups take turns, so the order is fixed.
//
// A crowded bin has several pieces. Their sums go to the workspace, and a second launch adds those
// to the table.
#pragma once

#include "core/base/team.hpp"
#include "core/math/compensated_sum.hpp"
#include "core/patterns/segments/kernels/partition.hpp"
#include "core/patterns/segments/kernels/sources.hpp"

namespace quern::detail {

template <class T>
struct Bins {
  QUERN_INLINE int sums_of_bin() const { return binned_columns << row_bits; }

  const BinnedRow<T>* items;
  const int* totals;  ///< of each bin's items, and of the bad ones
  int count;
  int row_bits;
  int piece_length;
  int spare_pieces;      ///< that the bins have beyond one each, at most
  RealOf<T>* of_pieces;  ///< for twice as many
  T* table;
  Index rows;
  Index row_stride;
  int columns = 0;
  Index offsets[binned_columns] = {};  ///< of those in the table
};

template <class Backend, class T, LineTile Tile>
class BinSums {
  using Real = RealOf<T>;
  using Sum = CompensatedSum<Real>;
  using Item = BinnedRow<T>;
  static constexpr int lanes = Backend::subgroup_width;
  static constexpr int subgroups = Tile.threads / lanes;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr int most_row_bits = 12;
  static constexpr int words = (1 << most_row_bits) / 32;

  struct Piece {
    int bin;
    int begin;
    int end;
    int pieces;  ///< of its bin
    int block;   ///< of its sums in the workspace, if those are several
  };

  /// The other sums follow, column by column.
  struct Scratch {
    union {
      int before[3][most_digits];        ///< each bin: the items, the spare pieces, and the blocks
      unsigned named[subgroups][words];  ///< then a bit for each row that a lane names
    };
    int totals[subgroups];
    Piece piece;
    alignas(pack_bytes) Sum first;
  };

  static Index scratch_bytes(int row_bits) {
    return Index{sizeof(Scratch)} + (Index{sizeof(Sum)} * binned_columns << row_bits);
  }

  BinSums(const Bins<T>& bins, bool adds_blocks) : bins_(bins), adds_blocks_(adds_blocks) {}

  Index teams() const { return bins_.count + (adds_blocks_ ? 0 : bins_.spare_pieces); }
  TeamShape shape() const { return {threads, scratch_bytes(adds_blocks_ ? 0 : bins_.row_bits)}; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const auto rank = static_cast<int>(team.rank());
    if (bins_.totals[bins_.count] > 0) {
      if (adds_blocks_) add_to_table(team, rank, [](int /*n*/) { return not_a_number<Real>; });
      return;
    }
    if (adds_blocks_ && bins_.totals[rank] <= bins_.piece_length) return;
    const Piece piece = find_piece(team, scratch);
    if (piece.begin == piece.end) return;
    Real* const block = bins_.of_pieces + Index{piece.block} * bins_.sums_of_bin();
    if (adds_blocks_) {
      return add_to_table(team, piece.bin, [&](int n) {
        Sum sum;
        QUERN_UNROLL_BY(8)
        for (Index other = 0; other < piece.pieces; ++other)
          sum.add(block[other * bins_.sums_of_bin() + n]);
        return sum.value();
      });
    }

    Sum* const sums = &scratch.first;
    for (int n = team.thread(); n < bins_.sums_of_bin(); n += threads) sums[n] = Sum();
    add_items(team, scratch, piece);
    if (piece.pieces == 1)
      return add_to_table(team, piece.bin, [&](int n) { return sums[n].value(); });
    for (int n = team.thread(); n < bins_.sums_of_bin(); n += threads) block[n] = sums[n].value();
  }

 private:
  /// The first teams have the bins' first pieces, and the others the spare ones.
  template <class Team>
  QUERN_INLINE Piece find_piece(const Team& team, Scratch& scratch) const {
    int* const items = scratch.before[0];
    int* const spares = scratch.before[1];
    int* const blocks = scratch.before[2];
    const auto spares_of = [&](int bin) {
      return max(bins_.totals[bin] - 1, 0) / bins_.piece_length;
    };
    if (team.thread() == 0) scratch.piece = {};
    for (int bin = team.thread(); bin < bins_.count; bin += threads) {
      items[bin] = bins_.totals[bin];
      spares[bin] = spares_of(bin);
      blocks[bin] = spares[bin] == 0 ? 0 : spares[bin] + 1;
    }
    QUERN_UNROLL_BY(1)
    for (auto& counts : scratch.before)
      scan_in_team<Backend>(team, counts, bins_.count, scratch.totals);

    const int spare = static_cast<int>(team.rank()) - bins_.count;
    for (int bin = team.thread(); bin < bins_.count; bin += threads) {
      const int number = spare < 0 ? 0 : spare - spares[bin] + 1;
      if (spare < 0 ? bin != team.rank() : number < 1 || number > spares_of(bin)) continue;
      const int begin = items[bin] + number * bins_.piece_length;
      scratch.piece = {bin, begin, min(begin + bins_.piece_length, items[bin] + bins_.totals[bin]),
                       spares_of(bin) + 1, blocks[bin] + number};
    }
    team.barrier();
    return scratch.piece;
  }

  template <class Team>
  QUERN_INLINE void add_items(const Team& team, Scratch& scratch, const Piece& piece) const {
    const int thread = team.thread();
    Sum* const sums = &scratch.first;
    unsigned* const named = scratch.named[thread / lanes];
    for (int n = thread % lanes; n < words; n += lanes) named[n] = 0;

    Item next[Tile.packs];
    const auto fetch = [&](int first) {
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p)
        next[p] = bins_.items[min(first + p * threads + thread, piece.end - 1)];
    };
    fetch(piece.begin);
    team.barrier();
    QUERN_UNROLL_BY(1)
    for (int first = piece.begin; first < piece.end; first += Tile.packs * threads) {
      int rows[Tile.packs];
      Real terms[Tile.packs][binned_columns];
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p) {
        const bool is_real = first + p * threads + thread < piece.end;
        rows[p] = gather_peers(next[p], is_real, thread % lanes, named, terms[p]);
      }
      fetch(first + Tile.packs * threads);
      QUERN_UNROLL_BY(1)
      for (int turn = 0; turn < subgroups; ++turn) {
        QUERN_UNROLL
        for (int p = 0; p < Tile.packs; ++p) {
          if (turn != thread / lanes) break;
          if (rows[p] >= 0) add_terms(sums + rows[p], terms[p]);
          Backend::subgroup_barrier();
        }
        team.barrier();
      }
    }
  }

  /// Returns the row in its bin for the first of the lanes that name it, which gets the `terms` of
  /// them all, and -1 for the others. Each round doubles how far along the peers a sum reaches.
  QUERN_INLINE int gather_peers(const Item& item, bool is_real, int lane, unsigned* named,
                                Real* terms) const {
    const int row = is_real ? item.row & ((1 << bins_.row_bits) - 1) : -1;
    unsigned* const word = named + (row & (words - 1));
    const unsigned bit = is_real ? 1U << row / words : 0;
    const bool is_repeat = (Backend::fetch_xor(word, bit) & bit) != 0;
    Backend::subgroup_barrier();
    Backend::fetch_xor(word, bit);
    Backend::subgroup_barrier();
    const Peers<Backend> peers(row, is_repeat, lane);
    QUERN_UNROLL
    for (int i = 0; i < binned_columns; ++i) terms[i] = Backend::widen(item.values[i]);
    QUERN_UNROLL_BY(1)
    for (int next = peers.next(); Backend::any(next != lane);) {
      QUERN_UNROLL
      for (int i = 0; i < binned_columns; ++i) {
        const Real further = Backend::shuffle(terms[i], next);
        if (next != lane) terms[i] += further;
      }
      const int beyond = Backend::shuffle(next, next);
      next = beyond == next ? lane : beyond;
    }
    return peers.before() == 0 ? row : -1;
  }

  QUERN_INLINE void add_terms(Sum* sums, const Real* terms) const {
    using Both = Pack<Real, 2>;
    Both held[binned_columns];
    const auto place = [&](int i) { return reinterpret_cast<Real*>(sums + (i << bins_.row_bits)); };
    QUERN_UNROLL
    for (int i = 0; i < binned_columns; ++i) held[i] = Backend::template load<2>(place(i));
    QUERN_UNROLL
    for (int i = 0; i < binned_columns; ++i) {
      held[i].words[1] += two_sum(held[i].words[0], terms[i]);
      Backend::store(place(i), held[i]);
    }
  }

  /// Rows that no index names keep their bits.
  template <class Team, class SumAt>
  QUERN_INLINE void add_to_table(const Team& team, int bin, const SumAt& sum_at) const {
    const Index first_row = Index{bin} << bins_.row_bits;
    const int rows = clamp_to(bins_.rows - first_row, 1 << bins_.row_bits);
    for (int row = team.thread(); row < rows; row += threads)
      Backend::prefetch(bins_.table + (first_row + row) * bins_.row_stride + bins_.offsets[0]);
    QUERN_UNROLL_BY(1)
    for (int row = team.thread(); row < rows; row += threads) {
      T* const line = bins_.table + (first_row + row) * bins_.row_stride;
      T old[binned_columns];
      QUERN_UNROLL
      for (int i = 0; i < binned_columns; ++i) old[i] = line[bins_.offsets[i]];
      QUERN_UNROLL
      for (int i = 0; i < binned_columns; ++i) {
        const Real sum = i < bins_.columns ? sum_at((i << bins_.row_bits) + row) : 0;
        const auto total = [&](int /*n*/) { return Backend::widen(old[i]) + sum; };
        if (sum != 0) line[bins_.offsets[i]] = narrow<Backend, T, 1>(total)[0];
      }
    }
  }

  Bins<T> bins_;
  bool adds_blocks_;
};

}  // namespace quern::detail
