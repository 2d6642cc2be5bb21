// What a row formula works on: the same stretch of a few adjacent rows, in every tensor.
#pragma once

#include "backends/openmp/simd/dropout.hpp"
#include "backends/openmp/simd/strands.hpp"
#include "core/kernels/rows.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// How rows are cut into tiles.
struct RowTiling {
  bool across;
  Index rows;
  Index length;
  bool streams;  ///< whether the output does
};

template <class Real>
struct RowBuffers {
  static constexpr Index most_elements = 1 << 16;
  static constexpr Index most_strands = 256;
  static constexpr Index room = most_elements * 3 / 2;  ///< with each row's padding

  alignas(cache_line) Real values[room];
  alignas(cache_line) Real operands[2][room];
  bool flags[most_elements];
};

/// Where a strand's vectors will be in the next tile of the input.
struct Ahead {
  HWY_INLINE void fetch(Index step) const { prefetch(start, first + step * stride); }

  const void* start;
  Index first;
  Index stride;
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
        streams_(tiling.streams),
        buffers_(buffers) {}

  /// Room for the values that are being worked on.
  Dense<Real> values() const { return this->in(buffers_.values); }

  /// The input, in place or in `values()`.
  Dense<const Real> input() const {
    const Source x = block(Problem::x).readable();
    if (!this->across() && x.is_dense<Real>()) return view(x, values());
    load_block(x, values());
    return values();
  }

  /// Another tensor, in place or in the first or second `slot` for such.
  Dense<const Real> operand(int tensor, int slot = 0) const {
    return view(block(tensor).readable(), this->in(buffers_.operands[slot]));
  }

  /// 1 where dropout keeps an element, and otherwise 0. It takes the first slot.
  Dense<const Real> kept(const DropoutDraw& dropout, int index) const {
    const Source flags =
        draw_kept(dropout, start_of(index), this->rows(), this->length(), row_stride(index),
                  problem_.along.strides[index], buffers_.flags);
    return view(this->oriented(flags), this->in(buffers_.operands[0]));
  }

  /// Where to leave the results for `commit`: the output itself, or `values()`.
  Dense<Real> output() const {
    const Sink y = block(Problem::y);
    const bool in_place = !streams_ && !this->across() && y.is_dense<Real>();
    return in_place ? Dense<Real>{static_cast<Real*>(y.data), y.row_stride} : values();
  }

  void commit(Dense<Real> results, int tensor = Problem::y) const {
    if (results.data == buffers_.values) store_block<Real>(results, block(tensor), streams_);
  }

  /// Stores a strand's value for each row in a tensor, if there is that and this is the rows'
  /// start.
  void record(int tensor, Index strand, Vec<Real> statistic) const {
    if (!problem_.has(tensor) || position_ > 0) return;
    Strands<Real>::record(statistic, strand, rows_in(tensor));
  }

  /// The next tile continues these rows, or if they end here, has the following ones.
  Ahead ahead(Index strand) const {
    const Index size = size_of(problem_.type);
    const Index row = row_stride(Problem::x) * size;
    const Index element = problem_.along.strides[Problem::x] * size;
    const Index next = position_ + this->length() < problem_.along.extent
                           ? this->length() * element
                           : this->rows() * row - position_ * element;
    const Index first = start_of(Problem::x) * size + next;
    const void* const x = problem_.data[Problem::x];
    return this->across() ? Ahead{x, first + strand * lanes<Real> * row, element}
                          : Ahead{x, first + strand * row, lanes<Real> * element};
  }

 private:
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
  bool streams_;
  RowBuffers<Real>& buffers_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
