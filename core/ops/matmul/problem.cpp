// From a product's tensors to its canonical problem.
#include "core/ops/matmul/problem.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>
#include <utility>

#include "core/runtime/canonical.hpp"

namespace quern::detail {
namespace {

/// The bias with the extents of `c`. If there is none, its data is null and its strides are 0.
TensorRef bias_like(const TensorRef& c, const std::optional<TensorRef>& bias) {
  Dims strides;
  for (int dim = -c.rank(); dim < 0; ++dim)
    strides.push_back(bias ? stride_from_end(*bias, dim) : 0);
  return {bias ? bias->data() : nullptr, (bias ? *bias : c).type(), c.memory(), c.extents(),
          strides};
}

/// One axis that walks the same elements as the two, if one of them continues the other.
std::optional<Axis<4>> joined(const Axis<4>& first, const Axis<4>& second) {
  for (auto [inner, outer] : {std::pair{first, second}, std::pair{second, first}}) {
    const Index steps = inner.extent;
    const auto continues = [&](Index fine, Index coarse) { return fine * steps == coarse; };
    if (outer.extent == 1 || std::ranges::equal(inner.strides, outer.strides, continues)) {
      inner.extent *= outer.extent;
      return inner;
    }
  }
  return std::nullopt;
}

/// Batches that share `b` become further rows where they can, so that `b` is read once for all.
MatmulProblem with_batches_as_rows(MatmulProblem problem) {
  Axis<4> rows{problem.c.rows,
               {problem.a.row_stride, 0, problem.bias.row_stride, problem.c.row_stride}};
  IndexMap<4> rest;
  for (const Axis<4>& axis : std::span(problem.batches.axes, problem.batches.rank)) {
    const std::optional<Axis<4>> more = axis.strides[1] == 0 ? joined(rows, axis) : std::nullopt;
    if (more) {
      rows = *more;
    } else {
      append(rest, axis);
    }
  }
  problem.batches = rest;
  problem.a.rows = problem.bias.rows = problem.c.rows = rows.extent;
  problem.a.row_stride = rows.strides[0];
  problem.bias.row_stride = rows.strides[2];
  problem.c.row_stride = rows.strides[3];
  return problem;
}

/// Kernels store along the output's rows, and their small tiles are short and wide. So the problem
/// is turned into `c^T = b^T a^T` for an output that is one column, or column-major.
MatmulProblem oriented(const MatmulProblem& problem) {
  const Matrix<void>& c = problem.c;
  const bool row_major = c.cols > 1 && std::abs(c.col_stride) <= std::abs(c.row_stride);
  return c.rows == 1 || row_major ? problem : problem.transposed();
}

}  // namespace

MatmulProblem matmul_problem(const TensorRef& given_a, const TensorRef& given_b,
                             const MutableTensorRef& given_c, const MatmulOptions& options) {
  const bool a_is_row = given_a.rank() == 1;
  const bool b_is_column = given_b.rank() == 1;
  const auto as_matrices = [&](TensorRef like_c) {
    if (b_is_column) like_c = with_unit_dimension(like_c, 0);
    return a_is_row ? with_unit_dimension(like_c, 1) : like_c;
  };
  const TensorRef a = a_is_row ? with_unit_dimension(given_a, 1) : given_a;
  const TensorRef b = b_is_column ? with_unit_dimension(given_b, 0) : given_b;
  const TensorRef bias = as_matrices(bias_like(given_c, options.bias));
  const TensorRef c = as_matrices(given_c);

  IndexMap<4> batches;
  for (int dim = -3; dim >= -c.rank(); --dim) append(batches, axis_of(dim, a, b, bias, c));
  MatmulProblem problem{.type = a.type(),
                        .a = last_matrix(a.data(), a),
                        .b = last_matrix(b.data(), b).transposed(),
                        .bias = last_matrix(bias.data(), bias),
                        .c = last_matrix(given_c.data(), c),
                        .batches = simplified(batches),
                        .bias_type = bias.type(),
                        .c_type = c.type(),
                        .alpha = options.alpha,
                        .beta = options.beta,
                        .activation = options.activation,
                        .precision = options.precision};
  if (options.alpha == 0) problem.a.cols = problem.b.cols = 0;
  problem = with_batches_as_rows(problem);
  problem = with_batches_as_rows(problem.transposed()).transposed();
  return oriented(problem);
}

}  // namespace quern::detail
