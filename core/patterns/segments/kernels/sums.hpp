// Adds each segment of sorted entries to its row of the table, which is rounded once. A thread owns
// a pack of columns, and the segments that begin in a chunk of the entries. The list is read once.
//
// A long segment would keep one thread for too long. So earlier launches add up the aligned blocks
// of 32 entries that lie within one segment, then the blocks of 32 such blocks, and so on. A sum
// takes the largest blocks that it can, in order.
#pragma once

#include <algorithm>

#include "core/base/tuning.hpp"
#include "core/patterns/segments/keys.hpp"
#include "core/tile/line.hpp"

namespace quern::detail {

inline constexpr int fan_in_bits = 5;

struct SegmentPass {
  EntrySlab slab;
  const Key* keys;            ///< sorted
  void* blocks = nullptr;     ///< their sums, level by level
  int levels = 0;             ///< that earlier launches have summed
  bool adds_to_table = true;  ///< or else it sums the next level
};

template <class Backend, class T, LineTile Tile>
class SegmentSums {
  using Real = RealOf<T>;
  static constexpr int width = pack_width<T>;
  using Sums = Pack<Real, width>;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  struct Scratch {};

  static Index slots_of(const Segments& problem) {
    const Index length = problem.columns.axes[0].extent;
    return divide_up(length, width) * (problem.columns.count / length);
  }
  static Index bytes_of_block(const Segments& problem) {
    return slots_of(problem) * Index{sizeof(Sums)};
  }

  SegmentSums(const Segments& problem, const SegmentPass& pass)
      : pass_(pass),
        cut_(problem.columns.axes[0], width, has_packs(problem)),
        lines_(without_axis(problem.columns, 0)),
        slots_(slots_of(problem)),
        entries_first_(problem.has_finest_entries()),
        chunk_(!pass.adds_to_table                  ? 1 << fan_in_bits * (pass.levels + 1)
               : entries_first_                     ? 1
               : pass.slab.count * slots_ < 1 << 23 ? 8
                                                    : 16),
        chunks_(pass.adds_to_table ? divide_up(pass.slab.count, chunk_) : pass.slab.count / chunk_),
        problem_(problem) {}

  Index teams() const { return divide_up(chunks_ * slots_, threads); }
  double work() const { return 8.0 * pass_.slab.count * static_cast<double>(slots_); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    team.await_inputs();
    const Key* const keys = pass_.keys;
    const int count = pass_.slab.count;
    const Index number = team.rank() * threads + team.thread();
    if (row_in(keys[count - 1]) == problem_.rows) return spoil_table(number);
    if (number >= chunks_ * slots_) return;

    Index outer = number;
    const Index inner = divmod(outer, entries_first_ ? chunks_ : slots_);
    const auto chunk = static_cast<int>(entries_first_ ? inner : outer);
    const Columns columns = columns_of(entries_first_ ? outer : inner);
    int at = chunk * chunk_;
    const int end = min(at + chunk_, count);
    if (!pass_.adds_to_table && row_in(keys[at]) != row_in(keys[end - 1])) return;
    if (pass_.adds_to_table && at > 0) {
      const Index unfinished = row_in(keys[at - 1]);
      while (at < end && row_in(keys[at]) == unfinished) ++at;
    }

    while (at < end) {
      const Index row = row_in(keys[at]);
      const auto target =
          line_in(static_cast<T*>(problem_.table) + row * problem_.row_stride, 0, columns);
      const auto old = pass_.adds_to_table ? target.load(0) : Pack<T, width>{};
      Sums sums = Sums::filled(0);
      while (at < count && row_in(keys[at]) == row && (pass_.adds_to_table || at < end))
        at = add_some(keys, at, row, columns, sums);
      if (pass_.adds_to_table) {
        target.store(
            0, narrow<Backend, T, width>([&](int i) { return Backend::widen(old[i]) + sums[i]; }));
      } else {
        block_at(pass_.levels + 1, chunk, columns) = sums;
      }
    }
  }

 private:
  struct Columns {
    Index slot;
    Index of_line;  ///< which of its slots
    Offsets<2> line;
  };

  static bool has_packs(const Segments& problem) {
    const auto keeps_alignment = [](const Axis<2>& axis) { return axis.strides[1] % width == 0; };
    return lines_are_packed(problem.table, problem.columns, 0, problem.type) &&
           lines_are_packed(problem.list, problem.columns, 1, problem.type) &&
           problem.row_stride % width == 0 &&
           std::ranges::all_of(problem.entries.axes, keeps_alignment);
  }

  QUERN_INLINE Columns columns_of(Index slot) const {
    Index line = slot;
    const Index of_line = divmod(line, cut_.slots);
    return {slot, of_line, lines_[line]};
  }

  template <class Element>
  QUERN_INLINE Line<Backend, Element, width> line_in(Element* row, int tensor,
                                                     const Columns& columns) const {
    return cut_.template pack_of<Backend, width>(row + columns.line[tensor], tensor,
                                                 columns.of_line);
  }

  QUERN_INLINE Sums& block_at(int level, int block, const Columns& columns) const {
    for (int lower = 1; lower < level; ++lower) block += pass_.slab.count >> fan_in_bits * lower;
    return static_cast<Sums*>(pass_.blocks)[block * slots_ + columns.slot];
  }

  /// Adds a few entries or blocks of `row`, which has the entry `at`, and returns the next.
  QUERN_INLINE int add_some(const Key* keys, int at, Index row, const Columns& columns,
                            Sums& sums) const {
    const auto reaches = [&](int end) {
      return end <= pass_.slab.count && row_in(keys[end - 1]) == row;
    };
    int level = 0;
    int size = 1;
    while (level < pass_.levels && at % (size << fan_in_bits) == 0 &&
           reaches(at + (size << fan_in_bits))) {
      ++level;
      size <<= fan_in_bits;
    }
    const auto add = [&](const auto& terms) {
      sums = Sums::generate([&](int i) { return sums[i] + Backend::widen(terms[i]); });
    };
    if (level > 0) {
      add(block_at(level, at >> fan_in_bits * level, columns));
      return at + size;
    }

    const int before_block = (1 << fan_in_bits) - at % (1 << fan_in_bits);
    Pack<T, width> terms[Tile.packs] = {};
    int taken = 0;
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) {
      if (p >= before_block || !reaches(at + p + 1)) continue;
      const T* const entry =
          static_cast<const T*>(problem_.list) + pass_.slab.offset_of(problem_, keys[at + p]);
      terms[p] = line_in(entry, 1, columns).load(0);
      ++taken;
    }
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) add(terms[p]);
    return at + taken;
  }

  /// What an index that is out of range does.
  QUERN_INLINE void spoil_table(Index number) const {
    const Index step = divide_up(chunks_ * slots_, threads) * threads;
    for (; pass_.adds_to_table && number < problem_.rows * problem_.columns.count; number += step) {
      Index row = number;
      const Index offset = problem_.columns[divmod(row, problem_.columns.count)][0];
      static_cast<T*>(problem_.table)[row * problem_.row_stride + offset] =
          static_cast<T>(not_a_number<Real>);
    }
  }

  SegmentPass pass_;
  LineSlots<2> cut_;
  IndexMap<2> lines_;   ///< of a row
  Index slots_;         ///< of a row
  bool entries_first_;  ///< neighbouring threads take neighbouring chunks, and not columns
  int chunk_;
  Index chunks_;
  Segments problem_;
};

}  // namespace quern::detail
