// Copies rows of the table to the list, line by line as a map does. A thread has all its loads in
// flight before it stores. Packs follow the list's boundaries, as narrow stores cost more than
// narrow loads. There is no scratch.
#pragma once

#include "core/patterns/map/walks.hpp"
#include "core/patterns/segments/problem.hpp"

namespace quern::detail {

/// A `Width` above 1 needs lines that are contiguous in the list, and lie within one row.
template <class Backend, class T, int Width, LineTile Tile>
class GatherRows {
  using Values = Pack<T, Width>;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  struct Scratch {};

  /// `slack` is the most by which a line of the list is misaligned.
  GatherRows(const Segments& problem, const ListLines& lines, int slack)
      : table_(static_cast<const T*>(problem.table)),
        list_(static_cast<T*>(problem.list)),
        rows_(problem.rows),
        row_stride_(problem.row_stride),
        indices_(problem.indices),
        length_(lines.along.extent),
        padded_{{length_ + slack,
                 {lines.along.strides[0], lines.along.strides[1], lines.along.strides[2]}},
                lines.starts},
        walk_(padded_) {}

  Index teams() const { return walk_.teams(); }
  double work() const { return static_cast<double>(length_ * padded_.starts.count); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    const auto own = walk_.own(padded_, team.rank(), team.thread());
    if (!own.has(0)) return;
    const auto& strides = padded_.along.strides;
    T* const line = list_ + own.start[2];
    const Index first = own.first - misalignment<Width>(line);
    team.await_inputs();

    Index rows[Width > 1 ? 1 : Tile.packs];
    QUERN_UNROLL
    for (int p = 0; p < (Width > 1 ? 1 : Tile.packs); ++p)
      rows[p] = own.has(p) ? indices_[own.start[1] + (first + p * own.step) * strides[1]] : -1;
    Values packs[Tile.packs];
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) {
      const Index row = rows[Width > 1 ? 0 : p];
      packs[p] = Values::filled(static_cast<T>(not_a_number<RealOf<T>>));
      if (is_below(row, rows_) && first + p * own.step < length_)
        packs[p] = load(table_ + row * row_stride_ + own.start[0], first + p * own.step);
    }
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs; ++p) store(line, first + p * own.step, packs[p]);
  }

 private:
  QUERN_INLINE bool is_whole(Index first) const { return first >= 0 && first + Width <= length_; }

  QUERN_INLINE Values load(const T* line, Index first) const {
    const Index stride = padded_.along.strides[0];
    const T* const source = line + first * stride;
    if (Width == 1 || (stride == 1 && is_whole(first) && misalignment<Width>(source) == 0))
      return Backend::template load<Width>(source);
    const int begin = clamp_to(-first, Width);
    const int end = clamp_to(length_ - first, Width);
    return Values::generate(
        [&](int i) { return i >= begin && i < end ? source[i * stride] : T{}; });
  }

  QUERN_INLINE void store(T* line, Index first, const Values& values) const {
    T* const target = line + first * (Width > 1 ? 1 : padded_.along.strides[2]);
    if (is_whole(first)) return Backend::store(target, values);
    QUERN_UNROLL
    for (int i = 0; i < Width; ++i) {
      if (is_below(first + i, length_)) target[i] = values[i];
    }
  }

  const T* table_;
  T* list_;
  Index rows_;
  Index row_stride_;
  Integers indices_;
  Index length_;
  ListLines padded_;
  LineWalk<Backend, ListLines, Width, Tile> walk_;
};

}  // namespace quern::detail
