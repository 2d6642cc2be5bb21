// Short rows that follow each other without gaps, but are not made of whole packs. A team owns a
// span of many rows, which it moves to scratch and back in packs, as if it were one line. There a
// few lanes take each row, element by element. Each byte is read once and written once.
#pragma once

#include "core/base/team.hpp"
#include "core/patterns/rows/canonical.hpp"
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

  /// The first stream from `tensor` on and before `end`, unless the kernel is general.
  static constexpr int stream_among(int tensor, int end) {
    while (tensor < end && !Problem::Streams::has(tensor)) ++tensor;
    return tensor < end && Assumed != Fit::general ? tensor : no_tensor;
  }

  // One more input and one more output share a second span.
  static constexpr int second_input = stream_among(Problem::x + 1, Problem::inputs);
  static constexpr int second_output = stream_among(Problem::inputs, Problem::y);
  static constexpr int pitch = capacity + width;

  /// Its input and output are in scratch, which has room for rows that are not real too.
  struct Slice : Base {
    QUERN_INLINE auto input(int span = 0, T filler = Slice::filler()) const {
      return this->gather(filler, [&](int i, Position /*position*/, auto /*count*/) {
        return Pack<T, 1>{first[span * pitch + i * Tile.group]};
      });
    }

    template <class Value>
    QUERN_INLINE void output(const Value& value, int span = 0) const {
      QUERN_UNROLL
      for (int i = 0; i < Tile.elements; i += 2) {
        const auto pair = narrow<Backend, T, 2>([&](int j) { return value(i + j); });
        if (this->has(i)) first[span * pitch + i * Tile.group] = pair[0];
        if (this->has(i + 1)) first[span * pitch + (i + 1) * Tile.group] = pair[1];
      }
    }

    template <class Use>
    QUERN_INLINE void for_each_of(int tensor, const Use& use) const {
      if (tensor != second_input) return Base::for_each_of(tensor, use);
      const auto batch = input(1, T{});
      this->for_each([&](int i) { use(i, Backend::widen(batch[i])); });
    }

    template <class Value>
    QUERN_INLINE void store(int tensor, const Value& value) const {
      if (tensor != second_output) return Base::store(tensor, value);
      output(value, 1);
    }

    QUERN_INLINE void store_piece(int tensor, Position position, const Pack<T, 1>& piece) const {
      if (tensor != second_output) return Base::store_piece(tensor, position, piece);
      first[pitch + position / Tile.group * Tile.group] = piece[0];
    }

    T* first;
  };

 public:
  static constexpr int threads = Span.threads;
  static constexpr int resident_teams = Span.resident_teams;

  static constexpr bool starts_early = true;

  /// Any second span follows.
  struct Scratch {
    alignas(pack_bytes) T elements[pitch];
  };

  /// Whether the tensors that go through scratch are each one line, and equally aligned.
  static bool holds(const Problem& problem) {
    const auto is_line = [&](int tensor) {
      return !has(problem, tensor) || is_one_line(problem, width, tensor);
    };
    return is_line(Problem::x) && is_line(Problem::y) && is_line(second_input) &&
           is_line(second_output);
  }

  /// Spans are shorter where there would be too few.
  RowSpans(const Problem& problem, int processors)
      : length_(static_cast<int>(problem.along.extent)),
        span_rows_(rows_at_once * max(clamp_to(problem.starts.count / (Index{rows_at_once} *
                                                                       processors * resident_teams),
                                               capacity / length_ / rows_at_once),
                                      1)),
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
  Footprints inputs() const { return footprints_of_lines(problem_); }
  TeamShape shape() const {
    const bool has_second = has(problem_, second_input) || has(problem_, second_output);
    return {threads, (has_second ? 2 : 1) * Index{sizeof(Scratch)}};
  }
  double work() const { return 4 * problem_.elements(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    const Position first_row = static_cast<Position>(team.rank()) * span_rows_;
    const auto rows =
        static_cast<int>(min(static_cast<Position>(problem_.starts.count) - first_row, span_rows_));
    const auto line_of = [&](int tensor) {
      return problem_.template at<T>(tensor, Index{first_row} * length_);
    };
    const int lead = misalignment<width>(line_of(Problem::x));
    T* const span = reinterpret_cast<T*>(&scratch) + lead;
    const Cut<width, int> cut(lead, rows * length_);
    const int loose = cut.loose(thread);
    const int own = cut.begin + thread * width;
    const auto for_each_pack = [&](const auto& visit) {
      QUERN_UNROLL
      for (int p = 0; p < Span.packs; ++p) {
        if (p * threads * width < cut.end - own) visit(p * threads * width);
      }
    };

    const auto read = [&](const T* x, T* to) {
      for_each_pack([&](int i) { Backend::stage(to + own + i, x + own + i, width); });
      if (loose < cut.length) to[loose] = x[loose];
    };
    const auto write = [&](const T* from, T* y) {
      for_each_pack([&](int i) {
        Backend::store(y + own + i, Backend::template load<width>(from + own + i));
      });
      if (loose < cut.length) y[loose] = from[loose];
    };

    team.await_inputs();
    read(line_of(Problem::x), span);
    if (has(problem_, second_input)) read(line_of(second_input), span + pitch);
    Backend::commit_staging();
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

    write(span, line_of(Problem::y));
    if (has(problem_, second_output)) write(span + pitch, line_of(second_output));
  }

 private:
  QUERN_INLINE static bool has(const Problem& problem, int tensor) {
    return tensor != no_tensor && problem.has(tensor);
  }

  int length_;
  int span_rows_;
  int group_step_;  ///< from a row to that of the next group of lanes
  int turn_step_;   ///< and to the next of the same group
  Formula formula_;
  Problem problem_;
};

}  // namespace quern::detail
