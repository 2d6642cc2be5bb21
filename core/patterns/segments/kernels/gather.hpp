// Copies rows of the table to the list, line by line as a map does. A thread has all its loads in
// flight before it stores. Packs follow the list's boundaries, as narrow stores cost more than
// narrow loads. There is no scratch.
#pragma once

#include "core/patterns/map/walks.hpp"
#include "core/patterns/segments/problem.hpp"
#include "core/tile/cut.hpp"

namespace quern::detail {

/// A `Width` above 1 needs lines that are contiguous in the list, and lie within one row.
template <class Backend, class T, int Width, LineTile Tile>
class GatherRows {
  using Values = Pack<T, Width>;
  using Walk = LineWalk<Backend, ListLines, Width, Tile>;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  struct Scratch {};

  /// If it `is_aligned`, so are the lines of both the table and the list, which are contiguous.
  GatherRows(const Segments& problem, const ListLines& lines, bool is_aligned)
      : table_(static_cast<const T*>(problem.table)),
        list_(static_cast<T*>(problem.list)),
        rows_(problem.rows),
        row_stride_(problem.row_stride),
        indices_(problem.indices),
        length_(lines.along.extent),
        is_aligned_(is_aligned),
        lines_(in_whole_packs(lines)),
        walk_(lines_) {}

  Index teams() const { return walk_.teams(); }
  double work() const { return static_cast<double>(length_ * lines_.starts.count); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    const auto own = walk_.own(lines_, team.rank(), team.thread());
    if (own.length == 0) return;
    team.await_inputs();
    if constexpr (Width == 1) {
      copy_elements(own);
    } else {
      copy_packs(own);
    }
  }

 private:
  static ListLines in_whole_packs(ListLines lines) {
    lines.along.extent = max(lines.along.extent / Width, 1) * Width;
    return lines;
  }

  QUERN_INLINE static T spoilt() { return static_cast<T>(not_a_number<RealOf<T>>); }

  QUERN_INLINE void copy_elements(const typename Walk::Own& own) const {
    const auto offset = [&](int tensor, int p) {
      return own.start[tensor] + (own.first + p * own.step) * lines_.along.strides[tensor];
    };
    Index rows[Tile.packs];
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) rows[p] = own.has(p) ? indices_[offset(1, p)] : -1;
    T elements[Tile.packs];
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p)
      elements[p] =
          is_below(rows[p], rows_) ? table_[rows[p] * row_stride_ + offset(0, p)] : spoilt();
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) {
      if (own.has(p)) list_[offset(2, p)] = elements[p];
    }
  }

  /// The threads of a line's first piece also have its loose elements.
  QUERN_INLINE void copy_packs(const typename Walk::Own& own) const {
    const Index row = indices_[own.start[1]];
    const bool is_good = is_below(row, rows_);
    const T* const source = table_ + (is_good ? row : 0) * row_stride_ + own.start[0];
    const Index stride = lines_.along.strides[0];
    T* const target = list_ + own.start[2];
    const Cut<Width, Index> cut(misalignment<Width>(target), length_);
    const Index first = cut.begin + own.first;
    const int remaining = clamp_to(cut.end - first, Tile.packs * own.step);

    const int member = clamp_to(own.first, own.step) / Width;
    const auto has_loose = [&](int n) { return own.first < own.step && cut.loose(n) < length_; };
    T loose = has_loose(member) ? source[cut.loose(member) * stride] : T{};
    if (remaining > 0) {
      Values packs[Tile.packs];
      const auto load_all = [&](const auto& load) {
        QUERN_UNROLL
        for (int p = 0; p < Tile.packs; ++p)
          packs[p] = load(first + (p * own.step < remaining ? p * own.step : 0));
      };
      if (is_aligned_) {
        load_all([&](Index at) { return Backend::template load<Width>(source + at); });
      } else if (stride == 1) {
        load_all([&](Index at) { return load_unaligned<Backend>(source + at); });
      } else {
        load_all([&](Index at) {
          return Values::generate([&](int i) { return source[(at + i) * stride]; });
        });
      }
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p) {
        if (p * own.step < remaining)
          Backend::store_global(target + first + p * own.step,
                                is_good ? packs[p] : Values::filled(spoilt()));
      }
    }
    QUERN_UNROLL_BY(1)
    for (int n = member; has_loose(n); n += own.step / Width) {
      if (n > member) loose = source[cut.loose(n) * stride];
      target[cut.loose(n)] = is_good ? loose : spoilt();
    }
  }

  const T* table_;
  T* list_;
  Index rows_;
  Index row_stride_;
  Integers indices_;
  Index length_;
  bool is_aligned_;
  ListLines lines_;
  Walk walk_;
};

/// From a table with packed rows to a list whose entries lie side by side. A thread owns a few
/// packs of one entry, and its neighbours the same of the next entries.
template <class Backend, class T, LineTile Tile>
class GatherAcross {
  static constexpr int width = pack_width<T>;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  static constexpr int columns = Tile.packs * width;
  struct Scratch {};

  /// Its entries and its columns are each one axis, and the table's rows are padded to whole packs.
  explicit GatherAcross(const Segments& problem)
      : problem_(problem), blocks_(divide_up(problem.columns.count, columns)) {}

  Index teams() const { return divide_up(problem_.entries.count, threads) * blocks_; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    Index rank = team.rank();
    const Index first = divmod(rank, blocks_) * columns;
    const Index entry = rank * threads + team.thread();
    if (entry >= problem_.entries.count) return;
    const int count = clamp_to(problem_.columns.count - first, columns);
    const auto& of_entry = problem_.entries.axes[0].strides;
    const Index stride = problem_.columns.axes[0].strides[1];

    team.await_inputs();
    const Index row = problem_.indices[entry * of_entry[0]];
    Pack<T, width> packs[Tile.packs];
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) {
      packs[p] = Pack<T, width>::filled(static_cast<T>(not_a_number<RealOf<T>>));
      if (is_below(row, problem_.rows) && p * width < count) {
        packs[p] = Backend::template load<width>(static_cast<const T*>(problem_.table) +
                                                 row * problem_.row_stride + first + p * width);
      }
    }
    T* target = static_cast<T*>(problem_.list) + entry * of_entry[1] + first * stride;
    QUERN_UNROLL
    for (int i = 0; i < columns; ++i, target = Backend::step(target, stride)) {
      if (i < count) *target = packs[i / width][i % width];
    }
  }

 private:
  Segments problem_;
  Index blocks_;
};

}  // namespace quern::detail
