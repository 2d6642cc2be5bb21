// The schedules of a fold, which read each byte once. A task is a part of a strip of adjacent rows,
// and ends with a state in which each row has a lane. Where strips are too few for the threads they
// have several parts, whose states meet in the workspace.
#pragma once

#include <algorithm>

#include "backends/openmp/simd/patterns/fold_lanes.hpp"
#include "core/patterns/rows/canonical.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real, class Problem, class Formula>
class FoldSchedules {
  using V = Lanes<Real>;
  using State = typename Formula::State;
  using Fold = FoldLanes<Real, Formula>;
  using Start = Offsets<Problem::tensors>;

  static constexpr Index most_strands = 8192 / sizeof(V);
  static constexpr Index most_strands_along = 4;
  static constexpr Index area = Fold::longest_batch * most_strands * lanes<Real>;

  struct Buffers {
    State totals[most_strands];
    State states[max(most_strands, most_strands_along* lanes<Real>)];
    alignas(cache_line) Real tile[area + lanes<Real>];
  };

  struct Strip {
    Index strands() const { return divide_up(rows, lanes<Real>); }

    Start start;
    Index rows;
  };

 public:
  FoldSchedules(const Threads& threads, const Problem& problem, const Formula& formula)
      : threads_(threads),
        problem_(problem),
        formula_(formula),
        adjacent_(problem.starts.axes[0]),
        length_(problem.along.extent),
        across_(take_family("strided", lie_side_by_side(problem) || length_ < 2 * lanes<Real>)),
        strip_rows_(strands_of_strip() * lanes<Real>) {}

  void run() const {
    const Index strips = strips_along() * (problem_.starts.count / adjacent_.extent);
    const Index most_parts = length_ * min(strip_rows_, adjacent_.extent) / (1 << 16);
    const Index wanted = min(4 * threads_.count() / strips, most_parts);
    if (const char* name = across_ ? "strided_split" : "split";
        take_schedule(name, wanted > 1 && strips % threads_.count() != 0)) {
      return split(name, strips, max(wanted, 2));
    }
    share(across_ ? "strided" : "online", strips, problem_.elements(),
          [&](Index number, Buffers& buffers) {
            const Strip strip = strip_at(number);
            fold(strip, 0, length_, buffers);
            finish(strip, buffers.totals);
          });
  }

 private:
  Index strands_of_strip() const {
    if (!across_) return std::clamp<Index>(512 / (length_ + 1), 1, most_strands_along);
    // Rows that must be transposed stay in the first cache meanwhile.
    if (!lie_side_by_side(problem_)) return most_strands / 8;
    // Each thread gets as many, unless memory would not stream through strips so narrow.
    const Index all = divide_up(adjacent_.extent, lanes<Real>);
    const Index strips = in_whole(divide_up(all, most_strands), threads_.count());
    return max(divide_up(all, strips), most_strands / 8);
  }

  /// Whether a core's own caches could hold the input, so that fetching ahead gains nothing.
  bool is_cached() const { return problem_.elements() * size_of(problem_.type) <= 2 << 20; }

  Index strips_along() const { return divide_up(adjacent_.extent, strip_rows_); }

  Strip strip_at(Index number) const {
    const Index row = divmod(number, strips_along()) * strip_rows_;
    return {problem_.starts[number * adjacent_.extent + row],
            min(strip_rows_, adjacent_.extent - row)};
  }

  void share(const char* name, Index tasks, double elements,
             Callback<Index, Buffers&> visit) const {
    const auto work = [&](Index first, Index last, Scratch& scratch) {
      for (Index task = first; task < last; ++task) visit(task, scratch.as<Buffers>());
    };
    threads_.share({problem_.operation, name}, tasks, elements / 12, work);
  }

  void split(const char* name, Index strips, Index parts) const {
    const Index strands = strip_at(0).strands();
    const Index length = in_whole(divide_up(length_, parts), cache_line);
    threads_.with_workspace(strips * parts * strands * Index{sizeof(State)}, [&](void* workspace) {
      auto* const all = static_cast<State*>(workspace);
      share(name, strips * parts, problem_.elements(), [&](Index task, Buffers& buffers) {
        const Strip strip = strip_at(task / parts);
        const Index first = min(task % parts * length, length_);
        fold(strip, first, min(first + length, length_), buffers);
        std::copy_n(buffers.totals, strip.strands(), all + task * strands);
      });
      share(name, strips, double(parts * problem_.starts.count), [&](Index number, Buffers&) {
        const Strip strip = strip_at(number);
        State* const totals = all + number * parts * strands;
        for (Index part = 1; part < parts; ++part) merge(strip, totals, totals + part * strands);
        finish(strip, totals);
      });
    });
  }

  HWY_FLATTEN static void merge(const Strip& strip, State* states, const State* others) {
    for (Index i = 0; i < strip.strands(); ++i) Formula::merge(states[i], others[i]);
  }

  /// The positions from `first` up to `last`, with a row for each of the strip's.
  Source block_of(const Strip& strip, Index first, Index last) const {
    const Matrix<const void> rows{problem_.data[Problem::x], strip.rows, length_,
                                  adjacent_.strides[Problem::x],
                                  problem_.along.strides[Problem::x]};
    return Source{rows, problem_.type}
        .moved(strip.start[Problem::x])
        .part(0, first, strip.rows, last - first);
  }

  /// Leaves the states in the buffers' totals.
  void fold(const Strip& strip, Index first, Index last, Buffers& buffers) const {
    if (!across_) return fold_along(block_of(strip, first, last), first, buffers);
    constexpr Index block = batches_of_a_block * Fold::longest_batch;
    for (Index at = first; at == first || at < last; at += block) {
      State* const states = at == first ? buffers.totals : buffers.states;
      for (Index i = 0; i < strip.strands(); ++i) states[i] = State();
      fold_across(block_of(strip, at, min(at + block, last)).transposed(), at, states,
                  buffers.tile);
      if (at > first) merge(strip, buffers.totals, states);
    }
  }

  HWY_FLATTEN void fold_along(const Source& rows, Index first, Buffers& buffers) const {
    State* const states = buffers.states;
    if (rows.col_stride == 1) {
      with_element<Real>(
          rows.type, [&]<class T>(T /*tag*/) { fold_lines(rows.as<const T>(0), first, states); });
    } else {
      for (Index row = 0; row < rows.rows; ++row)
        states[row] = fold_copies(rows, row, first, buffers.tile);
    }
    for (Index row = rows.rows; row % lanes<Real> != 0; ++row) states[row] = State();
    Fold::transpose(states, divide_up(rows.rows, lanes<Real>), buffers.totals);
  }

  /// A row with gaps, piece by piece.
  State fold_copies(const Source& rows, Index row, Index first, Real* room) const {
    State total;
    for (Index at = 0; at < rows.cols; at += area) {
      const Source piece = rows.part(row, at, 1, area);
      State state;
      load_block(piece, Dense<Real>{room, area});
      fold_lines(Matrix<const Real>{room, 1, piece.cols, 0, 1}, first + at, &state);
      Formula::merge(total, state);
    }
    return total;
  }

  template <class T>
  HWY_NOINLINE HWY_FLATTEN void fold_lines(const Matrix<const T>& lines, Index first,
                                           State* states) const {
    const Index ahead = is_cached() ? 0 : 8192;
    for (Index row = 0; row < lines.rows; ++row) {
      State state;
      Fold::absorb_along(state, lines.data + row * lines.row_stride, first, lines.cols, ahead);
      states[row] = state;
    }
  }

  /// Whether a strip's vectors can be read where they lie. Its last one then ends with the strip,
  /// and so may overlap the one before.
  bool is_read_in_place(Index rows) const {
    return across_ && adjacent_.strides[Problem::x] == 1 && rows >= lanes<Real>;
  }

  /// `block` has a column for each row.
  void fold_across(const Source& block, Index first, State* states, Real* room) const {
    const Dense<Real> copy{room, in_whole_vectors<Real>(block.cols)};
    const Index height = max(area / 2 / copy.pitch & -Fold::longest_batch, Fold::longest_batch);
    for (Index top = 0; top < block.rows; top += height) {
      const Source part = block.part(top, 0, height, block.cols);
      if (is_read_in_place(block.cols)) {
        with_element<Real>(block.type, [&]<class T>(T /*tag*/) {
          fold_strands<T>({static_cast<const T*>(part.data), part.row_stride}, part.rows, part.cols,
                          first + top, states);
        });
      } else {
        load_block(part, copy);
        fold_strands<Real>(copy, part.rows, copy.pitch, first + top, states);
      }
    }
  }

  template <class T>
  HWY_NOINLINE HWY_FLATTEN void fold_strands(Dense<const T> x, Index steps, Index cols, Index first,
                                             State* states) const {
    const Index ahead = is_cached()                       ? 0
                        : cols * Index{sizeof(T)} >= 4096 ? 1024
                                                          : steps * x.pitch * Index{sizeof(T)};
    for (Index col = 0; col < cols; col += lanes<Real>, ++states) {
      State state = *states;
      Fold::absorb_across(state, x.from(0, min(col, cols - lanes<Real>)), first, steps, ahead);
      *states = state;
    }
  }

  HWY_NOINLINE HWY_FLATTEN void finish(const Strip& strip, const State* states) const {
    const Index last = strip.rows - (is_read_in_place(strip.rows) ? lanes<Real> : 0);
    for (Index strand = 0; strand < strip.strands(); ++strand) {
      const Index row = min(strand * lanes<Real>, last);
      const Index count = min(lanes<Real>, strip.rows - row);
      const auto start_of = [&](Index lane) {
        Start start = strip.start;
        for (int i = 0; i < Problem::tensors; ++i)
          start.values[i] += (row + lane) * adjacent_.strides[i];
        return start;
      };
      const auto of_row = [&](const auto& function) {
        Real values[lanes<Real>] = {};
        for (Index lane = 0; lane < count; ++lane) values[lane] = function(start_of(lane));
        return lanes_of(load(values));
      };
      store_results(formula_.result(states[strand], of_row), start_of(0)[Problem::y], count);
    }
  }

  HWY_INLINE void store_results(V results, Index offset, Index count) const {
    const Index stride = adjacent_.strides[Problem::y];
    with_element<Real>(problem_.types[Problem::y], [&]<class T>(T /*tag*/) {
      store_up_to(vector_of(results), problem_.template at<T>(Problem::y, offset), count, stride);
    });
  }

  HWY_INLINE void store_results(const Position<V>& results, Index offset, Index count) const {
    for (Index lane = 0; lane < count; ++lane) {
      store_position(problem_, offset + lane * adjacent_.strides[Problem::y], results.high[lane],
                     results.low[lane]);
    }
  }

  const Threads& threads_;
  const Problem& problem_;
  Formula formula_;
  Axis<Problem::tensors> adjacent_;  ///< the first axis of the starts
  Index length_;
  bool across_;
  Index strip_rows_;
};

template <class Real, FoldProblem Problem>
void schedule(const Threads& threads, const Problem& rows) {
  rows.template with_formula<Math, Lanes<Real>>([&]<class Formula>(const Formula& formula) {
    FoldSchedules<Real, Problem, Formula>(threads, rows, formula).run();
  });
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
