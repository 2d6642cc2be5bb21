// What a row formula works on: the same stretch of a few adjacent rows, in every tensor.
#pragma once

#include "backends/openmp/simd/vector/dropout.hpp"
#include "backends/openmp/simd/vector/strands.hpp"
#include "core/patterns/rows/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// How rows are cut into tiles.
struct RowTiling {
  bool across;
  Index rows;
  Index length;
  bool output_is_cold;  ///< too large for the cache, and not the input
  bool non_temporal;    ///< whether the output does
};

template <class Real>
struct RowBuffers {
  static constexpr Index most_elements = 1 << 16;
  static constexpr Index most_strands = 512;
  static constexpr Index room = most_elements * 3 / 2;  ///< with each row's padding

  static constexpr int slots = 3;

  /// The block that a slot was last asked for.
  struct Held {
    const void* data;
    Index rows;
    Index cols;
    Dense<const Real> view;
  };

  alignas(cache_line) Real values[room];
  alignas(cache_line) Real spare[room];
  alignas(cache_line) Real operands[slots][room];
  Held held[slots];
  bool flags[most_elements];
};

/// Fetches a tile's worth of memory, a vector at a time. Its distances are in bytes.
struct Fetcher {
  HWY_INLINE void operator()(Index strand, Index step) const {
    prefetch(start, first + strand * strand_stride + step * step_stride);
  }

  const void* start;
  Index first;
  Index strand_stride;
  Index step_stride;
};

template <class Real, class Problem>
class RowTile : public Strands<Real> {
 public:
  /// `offsets` are those of the first row, and `position` is where the tile begins in each.
  RowTile(const Problem& problem, const RowTiling& tiling, const Offsets<Problem::tensors>& offsets,
          Index rows, Index position, RowBuffers<Real>& buffers)
      : Strands<Real>(tiling.across, rows, min(tiling.length, problem.along.extent - position)),
        problem_(problem),
        offsets_(offsets),
        position_(position),
        tiling_(tiling),
        buffers_(buffers) {}

  /// Room for the values that are being worked on.
  Dense<Real> values() const { return this->in(buffers_.values); }

  /// As much again, for rare cases.
  Dense<Real> spare() const { return this->in(buffers_.spare); }

  /// The input, in place or in `values()`.
  Dense<const Real> input() const {
    const Source x = block(Problem::x).readable();
    if (this->reach(x)) return {static_cast<const Real*>(x.data), x.row_stride};
    load_block(x, values());
    return values();
  }

  /// Another tensor, in place or in one of the slots for such. Most are the same for many tiles,
  /// and then stay there.
  HWY_NOINLINE Dense<const Real> operand(int tensor, int slot) const {
    const Source rows = rows_in(tensor).readable();
    auto& held = buffers_.held[slot];
    if (held.data != rows.data || held.rows != rows.rows || held.cols != rows.cols) {
      held = {rows.data, rows.rows, rows.cols, this->view(rows, buffers_.operands[slot])};
    }
    return held.view;
  }

  /// 1 where dropout keeps an element, and otherwise 0. It takes the last slot.
  Dense<const Real> kept(const DropoutDraw& dropout, int index) const {
    const Source flags =
        draw_kept(dropout, start_of(index), this->rows(), this->length(), row_stride(index),
                  problem_.along.strides[index], buffers_.flags);
    return this->view(flags, buffers_.operands[RowBuffers<Real>::slots - 1]);
  }

  /// Where to leave the results for `commit`: the output itself, or `values()`.
  Dense<Real> output() const {
    const Sink y = block(Problem::y);
    const bool in_place = !tiling_.non_temporal && this->reach(y);
    return in_place ? Dense<Real>{static_cast<Real*>(y.data), y.row_stride} : values();
  }

  void commit(Dense<Real> results, int tensor = Problem::y) const {
    if (results.data == buffers_.values)
      store_block<Real>(results, block(tensor), tiling_.non_temporal);
  }

  /// Stores a strand's value for each row in a tensor, if there is that and this is the rows'
  /// start.
  void record(int tensor, Index strand, Vec<Real> statistic) const {
    if (!problem_.has(tensor) || position_ > 0) return;
    Strands<Real>::record(statistic, strand, rows_in(tensor));
  }

  Fetcher next_input() const { return fetcher(Problem::x, way_to_next(Problem::x)); }

  /// For the lines that the results will go to, unless they bypass the cache.
  Fetcher own_output() const { return tiling_.non_temporal ? idle() : fetcher(Problem::y, 0); }

  /// Whether those lines are far enough away to be worth fetching a whole tile ahead.
  bool output_comes_from_memory() const { return tiling_.output_is_cold && !tiling_.non_temporal; }

  Fetcher next_output() const { return fetcher(Problem::y, way_to_next(Problem::y)); }

  Fetcher idle() const { return {&buffers_, 0, 0, 0}; }

 private:
  /// The next tile continues these rows, or if they end here, has the following ones.
  Index way_to_next(int tensor) const {
    const Index step = problem_.along.strides[tensor];
    const bool goes_on = position_ + this->length() < problem_.along.extent;
    return goes_on ? this->length() * step : this->rows() * row_stride(tensor) - position_ * step;
  }

  Fetcher fetcher(int tensor, Index offset) const {
    const Index size = size_of(problem_.types[tensor]);
    const Index row = row_stride(tensor) * (this->across() ? lanes<Real> : 1);
    const Index step = problem_.along.strides[tensor] * (this->across() ? 1 : lanes<Real>);
    return {problem_.data[tensor], (start_of(tensor) + offset) * size, row * size, step * size};
  }

  Index row_stride(int tensor) const { return problem_.starts.axes[0].strides[tensor]; }

  Index start_of(int tensor) const {
    return offsets_[tensor] + position_ * problem_.along.strides[tensor];
  }

  Sink rows_in(int tensor) const {
    const Matrix<void> first{problem_.data[tensor], this->rows(), this->length(),
                             row_stride(tensor), problem_.along.strides[tensor]};
    return Sink{first, problem_.types[tensor]}.moved(start_of(tensor));
  }

  Sink block(int tensor) const { return this->oriented(rows_in(tensor)); }

  const Problem& problem_;
  const Offsets<Problem::tensors>& offsets_;
  Index position_;
  const RowTiling& tiling_;
  RowBuffers<Real>& buffers_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
