#pragma once

#include <cstdlib>
#include <utility>

#include <quern/options.hpp>

#include "core/base/footprint.hpp"

namespace quern::detail {

/// Split-K: the depth may be cut into parts, each with an output of its own.
struct DepthParts {
  Index count = 1;
  Index depth = 0;   ///< of each but the last
  Index stride = 0;  ///< from one's output to the next
};

/// `c = activation(alpha * a b^T + beta * c + bias)` for each batch. Both operands have their depth
/// as columns.
struct MatmulProblem {
  /// The same work as `c^T = b^T a^T`.
  MatmulProblem transposed() const {
    MatmulProblem other = *this;
    other.a = b;
    other.b = a;
    other.bias = bias.transposed();
    other.c = c.transposed();
    for (Axis<4>& axis : other.batches.axes) std::swap(axis.strides[0], axis.strides[1]);
    return other;
  }

  /// The problem of the bare sums over `count` parts of the depth, as `[batch, part, row, col]`
  /// with rows `pitch` apart. Its output still lacks data.
  MatmulProblem in_parts(Index count, Index depth, Index pitch) const {
    MatmulProblem partial = *this;
    partial.bias = {};
    partial.alpha = 1;
    partial.beta = 0;
    partial.activation = Activation::none;
    partial.preactivation = 0;
    partial.c_type = real_type_of(type);
    partial.c = {nullptr, c.rows, c.cols, pitch, 1};
    partial.parts = {count, depth, c.rows * pitch};
    Index stride = count * partial.parts.stride;
    for (Axis<4>& axis : partial.batches.axes) {
      axis.strides[2] = 0;
      axis.strides[3] = stride;
      stride *= axis.extent;
    }
    return partial;
  }

  /// The size of the output of a problem in parts.
  Index bytes_of_parts() const {
    return batches.count * parts.count * parts.stride * size_of(c_type);
  }

  Footprints inputs() const {
    return {footprint_of(a, type).along(batches, 0), footprint_of(b, type).along(batches, 1),
            footprint_of(bias, bias_type).along(batches, 2)};
  }

  /// Whether the output is more closely packed from batch to batch than within one, as in
  /// LayoutLeft.
  bool has_finest_batches() const {
    const Index step = std::abs(batches.axes[0].strides[3]);
    const auto is_coarser = [&](Index extent, Index stride) {
      return extent == 1 || std::abs(stride) > step;
    };
    return batches.rank > 0 && is_coarser(c.rows, c.row_stride) && is_coarser(c.cols, c.col_stride);
  }

  QUERN_INLINE bool has_more_than_bias() const {
    return alpha != 1 || beta != 0 || activation != Activation::none || preactivation != 0;
  }

  QUERN_INLINE bool has_epilogue() const { return bias.data != nullptr || has_more_than_bias(); }

  /// Whether the sums need only be rounded to the operands' type, after at most a bias of that
  /// type, for each row or for each column.
  QUERN_INLINE bool adds_only_bias() const {
    const bool is_vector = bias_type == type && (bias.row_stride == 0 || bias.col_stride == 0);
    return !has_more_than_bias() && c_type == type && (bias.data == nullptr || is_vector);
  }

  QUERN_INLINE Index start_of(Index part) const { return part * parts.depth; }
  QUERN_INLINE Index depth_of(Index part) const {
    return part + 1 < parts.count ? parts.depth : a.cols - start_of(part);
  }

  ElementType type;  ///< of `a` and `b`
  Matrix<const void> a;
  Matrix<const void> b;
  Matrix<const void> bias;  ///< as large as `c`, with null data if there is none
  Matrix<void> c;
  IndexMap<4> batches;  ///< of those four
  ElementType bias_type;
  ElementType c_type;
  double alpha;
  double beta;
  Activation activation;
  Precision precision;
  DepthParts parts = {};
  /// Unless it is 0: how many elements from `c` a tensor of the same type and strides lies, which
  /// gets the values before the activation.
  Index preactivation = 0;
};

/// The arguments must have passed their checks, and `c` must have elements.
MatmulProblem matmul_problem(const TensorRef& a, const TensorRef& b, const MutableTensorRef& c,
                             const MatmulOptions& options);

}  // namespace quern::detail
