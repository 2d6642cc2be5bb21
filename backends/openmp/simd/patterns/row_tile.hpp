// A tile is the same stretch of a few adjacent rows, in every tensor. This brings its blocks into
// vectors, and back.
#pragma once

#include <cstddef>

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
  bool non_temporal;  ///< whether the output's stores are
};

/// A slot is room for one block. Each input has its own, and two more follow.
template <class Real, int Inputs>
struct RowBuffers {
  static constexpr int work = Inputs;       ///< for a formula's own values, and then the output
  static constexpr int spare = Inputs + 1;  ///< for other outputs
  static constexpr int slots = Inputs + 2;
  static constexpr Index most_elements = slots <= 6 ? 1 << 16 : 1 << 14;
  static constexpr Index most_strands = 512;
  static constexpr Index vectors_of_strand = 24;  ///< that a formula may keep

  /// The block that a slot was last asked for.
  struct Held {
    const void* data;
    Index rows;
    Index cols;
    Dense<const Real> view;
  };

  alignas(cache_line)
      Real blocks[slots][most_elements * 3 / 2 + cache_line];  ///< with each row's padding
  Lanes<Real> per_strand[most_strands * vectors_of_strand];
  Held held[Inputs];
  int sums_of_row;  ///< that came before the last tile's output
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
  using Buffers = RowBuffers<Real, Problem::inputs>;

  /// `offsets` are those of the first row, and `position` is where the tile begins in each.
  RowTile(const Problem& problem, const RowTiling& tiling, const Offsets<Problem::tensors>& offsets,
          Index rows, Index position, Buffers& buffers)
      : Strands<Real>(tiling.across, rows, min(tiling.length, problem.along.extent - position)),
        problem_(problem),
        offsets_(offsets),
        position_(position),
        tiling_(tiling),
        buffers_(buffers) {}

  const Problem& problem() const { return problem_; }
  Buffers& buffers() const { return buffers_; }
  Index position() const { return position_; }

  Dense<Real> slot(int number) const { return this->in(buffers_.blocks[number]); }

  /// The first tensor, in place or in its slot.
  HWY_NOINLINE Dense<const Real> input() const {
    const Source x = block(Problem::x).readable();
    if (this->reach(x)) return {static_cast<const Real*>(x.data), x.row_stride};
    load_block(x, slot(Problem::x));
    return slot(Problem::x);
  }

  /// Another input. Most are the same for many tiles, and then stay in their slot.
  HWY_NOINLINE Dense<const Real> operand(int tensor) const {
    const Source rows = rows_in(tensor).readable();
    auto& held = buffers_.held[tensor];
    if (held.data != rows.data || held.rows != rows.rows || held.cols != rows.cols) {
      held = {rows.data, rows.rows, rows.cols, this->view(rows, buffers_.blocks[tensor])};
    }
    return held.view;
  }

  /// 1 where dropout keeps an element, and otherwise 0, in the slot of `index`.
  HWY_NOINLINE Dense<const Real> kept(const DropoutDraw& dropout, int index,
                                      Index first = 0) const {
    const Source flags =
        draw_kept(dropout, first + start_of(index), this->rows(), this->length(), row_stride(index),
                  problem_.along.strides[index], buffers_.flags);
    return this->view(flags, buffers_.blocks[index]);
  }

  /// 1 at the position that a tensor of integers names in each row, and otherwise 0, in its slot.
  HWY_NOINLINE Dense<const Real> marks(int tensor) const {
    const Dense<Real> flags = slot(tensor);
    this->map(flags, [&] { return Lanes<Real>{}; });
    for (Index row = 0; row < this->rows(); ++row) {
      const Index named = integers(tensor)[offset_of_row(tensor, row)];
      if (named < position_ || named >= position_ + this->length()) continue;
      (this->across() ? flags[named - position_][row] : flags[row][named - position_]) = 1;
    }
    return flags;
  }

  Integers integers(int tensor) const { return {problem_.data[tensor], 1, problem_.types[tensor]}; }

  /// `read(offset)` for each row of a strand, in a tensor that has an element for each.
  template <class Read>
  HWY_INLINE Lanes<Real> of_rows(int tensor, Index strand, const Read& read) const {
    if (!this->across()) return spread<Lanes<Real>>(read(offset_of_row(tensor, strand)));
    Real values[lanes<Real>] = {};
    const Index first = strand * lanes<Real>;
    for (Index lane = 0; lane < min(this->rows() - first, lanes<Real>); ++lane)
      values[lane] = read(offset_of_row(tensor, first + lane));
    return lanes_of(load(values));
  }

  /// Where to leave an output's values for `commit`: in place, or in a slot.
  Dense<Real> place_for(int tensor, int number) const {
    const Sink target = block(tensor);
    const bool in_place = !tiling_.non_temporal && this->reach(target);
    return in_place ? Dense<Real>{static_cast<Real*>(target.data), target.row_stride}
                    : slot(number);
  }

  HWY_NOINLINE void commit(int tensor, Dense<Real> values) const {
    const Sink target = block(tensor);
    if (values.data != target.data) store_block<Real>(values, target, tiling_.non_temporal);
  }

  /// Stores a strand's value for each row in a tensor.
  HWY_NOINLINE void record(int tensor, Index strand, Lanes<Real> statistic) const {
    Strands<Real>::record(statistic, strand, rows_in(tensor));
  }

  Fetcher next_input() const { return fetcher(Problem::x, true); }
  /// The lines that the results of this tile or the `next` go to, unless those bypass the cache.
  Fetcher output_lines(bool next) const {
    return tiling_.non_temporal ? idle() : fetcher(Problem::y, next);
  }
  Fetcher idle() const { return {&buffers_, 0, 0, 0}; }

 private:
  /// The next tile continues these rows, or if they end here, has the following ones.
  Fetcher fetcher(int tensor, bool next) const {
    const Index along = problem_.along.strides[tensor];
    const bool goes_on = position_ + this->length() < problem_.along.extent;
    const Index way =
        goes_on ? this->length() * along : this->rows() * row_stride(tensor) - position_ * along;
    const Index size = size_of(problem_.types[tensor]);
    const Index row = row_stride(tensor) * (this->across() ? lanes<Real> : 1);
    const Index step = along * (this->across() ? 1 : lanes<Real>);
    return {problem_.data[tensor], (start_of(tensor) + (next ? way : 0)) * size, row * size,
            step * size};
  }

  Index row_stride(int tensor) const { return problem_.starts.axes[0].strides[tensor]; }
  Index offset_of_row(int tensor, Index row) const {
    return offsets_[tensor] + row * row_stride(tensor);
  }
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
  Buffers& buffers_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
