// Short rows that follow each other without gaps, but are not made of whole packs. A team owns a
// span of many rows, which it moves to scratch and back in packs, as if it were one line. There a
// few lanes take each row, element by element. Each byte is read once and written once.
#pragma once

#include "core/base/tuning.hpp"
#include "core/patterns/rows/kernels/part.hpp"

namespace quern::detail {

/// The rows must be longer than `Shorter` elements.
template <class Backend, class T, class Problem, Fit Assumed, LineTile Span, SpanTile Tile,
          int Shorter>
class RowSpans {
  using Formula = FormulaOf<Problem, Backend, T, Assumed>;
  using Base =
      RowSlice<Backend, T, Problem,
               SliceShape{Assumed, Direction::along, 1, Tile.elements, Shorter / Tile.group}>;
  using Position = typename Base::Position;
  static constexpr int width = pack_width<T>;
  static constexpr int capacity = Span.threads * Span.packs * width;
  static constexpr int rows_at_once = Span.threads / Tile.group;
  static_assert(rows_at_once * Tile.longest() <= capacity);

  /// Its input and output are in scratch, which has room for rows that are not real too.
  struct Slice : Base {
    QUERN_INLINE auto input() const {
      return this->gather(Slice::filler(), [&](int i, Position /*position*/, auto /*count*/) {
        return Pack<T, 1>{first[i * Tile.group]};
      });
    }

    template <class Value>
    QUERN_INLINE void output(const Value& value) const {
      QUERN_UNROLL
      for (int i = 0; i < Tile.elements; i += 2) {
        const auto pair = narrow<Backend, T, 2>([&](int j) { return value(i + j); });
        if (this->has(i)) first[i * Tile.group] = pair[0];
        if (this->has(i + 1)) first[(i + 1) * Tile.group] = pair[1];
      }
    }

    T* first;
  };

 public:
  static constexpr int threads = Span.threads;
  static constexpr int resident_teams = Span.resident_teams;

  struct Scratch {
    alignas(pack_bytes) T elements[capacity + width];
  };

  explicit RowSpans(const Problem& problem)
      : length_(static_cast<int>(problem.along.extent)),
        span_rows_(capacity / length_ / rows_at_once * rows_at_once),
        formula_(problem),
        problem_(problem) {
    // Neighbouring groups take neighbouring rows, unless those begin in almost the same bank.
    constexpr int banks = 128 / sizeof(T);
    const int turns = span_rows_ / rows_at_once;
    const bool collide = 2 * min(length_ % banks, banks - length_ % banks) < Tile.group;
    group_step_ = collide ? turns : 1;
    turn_step_ = collide ? 1 : rows_at_once;
  }

  Index rows_of_team() const { return span_rows_; }
  Index teams() const { return divide_up(problem_.starts.count, span_rows_); }
  double work() const { return 4 * problem_.elements(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    const Position first_row = static_cast<Position>(team.rank()) * span_rows_;
    const auto rows =
        static_cast<int>(min(static_cast<Position>(problem_.starts.count) - first_row, span_rows_));
    const T* x = problem_.template at<T>(Problem::x, Index{first_row} * length_);
    T* y = problem_.template at<T>(Problem::y, Index{first_row} * length_);
    T* span = scratch.elements + misalignment<width>(x);
    const Cut<width, int> cut(misalignment<width>(x), rows * length_);
    const int loose = cut.loose(thread);
    const int own = cut.begin + thread * width;
    const auto for_each_pack = [&](const auto& visit) {
      QUERN_UNROLL
      for (int p = 0; p < Span.packs; ++p) {
        if (p * threads * width < cut.end - own) visit(p * threads * width);
      }
    };

    for_each_pack([&](int i) { Backend::stage(span + own + i, x + own + i, width); });
    Backend::commit_staging();
    if (loose < cut.length) span[loose] = x[loose];
    Backend::template await_staging<0>();
    team.barrier();

    const int member = thread % Tile.group;
    QUERN_UNROLL_BY(1)
    for (int row = thread / Tile.group * group_step_, done = 0; done < span_rows_;
         row += turn_step_, done += rows_at_once) {
      Slice slice{{problem_, first_row + row, row < rows}, span + row * length_ + member};
      slice.select(member, Tile.group, row < rows ? length_ - member : 0);
      slice.set_first(true, slice.cut(), member);
      formula_.apply(part_of<Backend, T>(slice, slice.input(), LaneGroup<Backend, Tile.group>{}));
    }
    team.barrier();

    for_each_pack(
        [&](int i) { Backend::store(y + own + i, Backend::template load<width>(span + own + i)); });
    if (loose < cut.length) y[loose] = span[loose];
  }

 private:
  int length_;
  int span_rows_;
  int group_step_;  ///< from a row to that of the next group of lanes
  int turn_step_;   ///< and to the next of the same group
  Formula formula_;
  Problem problem_;
};

}  // namespace quern::detail
