#include "core/src/matmul/problem.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/src/canonical.hpp"
#include "core/src/checks.hpp"
#include "core/src/dispatch.hpp"

namespace quern::detail {
namespace {

/// `tensor` with a dimension of extent 1 before its last `after`.
TensorRef with_unit_dimension(const TensorRef& tensor, int after) {
  Dims extents;
  Dims strides;
  for (int dim = 0; dim <= tensor.rank(); ++dim) {
    if (dim == tensor.rank() - after) {
      extents.push_back(1);
      strides.push_back(0);
    }
    if (dim == tensor.rank()) break;
    extents.push_back(tensor.extent(dim));
    strides.push_back(tensor.stride(dim));
  }
  return tensor.with_layout(extents, strides);
}

/// Kernels store along the output's rows, and their small tiles are short and wide. So the problem
/// is turned into `c^T = b^T a^T` for an output that is one column, or column-major.
void orient(MatmulProblem& problem) {
  const Matrix<void>& c = problem.c;
  if (c.rows == 1 || (c.cols > 1 && std::abs(c.col_stride) <= std::abs(c.row_stride))) return;
  problem.c = c.transposed();
  std::swap(problem.a, problem.b);
  for (Axis<3>& axis : problem.batches.axes) std::swap(axis.strides[0], axis.strides[1]);
}

MatmulProblem plan(const TensorRef& given_a, const TensorRef& given_b,
                   const MutableTensorRef& given_c, const MatmulOptions& options) {
  const bool a_is_row = given_a.rank() == 1;
  const bool b_is_column = given_b.rank() == 1;
  const TensorRef a = a_is_row ? with_unit_dimension(given_a, 1) : given_a;
  const TensorRef b = b_is_column ? with_unit_dimension(given_b, 0) : given_b;
  TensorRef c = b_is_column ? with_unit_dimension(given_c, 0) : TensorRef(given_c);
  if (a_is_row) c = with_unit_dimension(c, 1);

  IndexMap<3> batches;
  for (int dim = -3; dim >= -c.rank(); --dim) append(batches, axis_of(dim, a, b, c));
  MatmulProblem problem{.type = c.type(),
                        .a = last_matrix(a.data(), a),
                        .b = last_matrix(b.data(), b).transposed(),
                        .c = last_matrix(given_c.data(), c),
                        .batches = simplified(batches),
                        .alpha = options.alpha,
                        .beta = options.beta};
  if (options.alpha == 0) problem.a.cols = problem.b.cols = 0;
  orient(problem);
  return problem;
}

}  // namespace

Dims matmul_extents(const TensorRef& a, const TensorRef& b) {
  const Checks checks("matmul");
  const Named left{"a", a};
  const Named right{"b", b};
  checks.rank(left, 1);
  checks.rank(right, 1);
  if (a.extent(-1) != b.extent(b.rank() == 1 ? -1 : -2)) {
    checks.fail(left, " must have as many columns as ", right, " has rows");
  }
  Dims extents;
  for (int dim = -std::max(a.rank(), b.rank()); dim < -2; ++dim) {
    extents.push_back(checks.broadcast_batch(dim, {left, right}));
  }
  if (a.rank() > 1) extents.push_back(a.extent(-2));
  if (b.rank() > 1) extents.push_back(b.extent(-1));
  return extents;
}

void check_matmul(Memory memory, const TensorRef& a, const TensorRef& b, const TensorRef& c,
                  const MatmulOptions& options) {
  const Checks checks("matmul");
  const Named left{"a", a};
  const Named right{"b", b};
  const Named output{"c", c};
  checks.data(memory, {left, right, output});
  checks.extents(output, matmul_extents(a, b), {left, right});
  checks.factor("alpha", options.alpha, c.type());
  checks.factor("beta", options.beta, c.type());
  checks.separate(output, {left, right});
}

void matmul(const Executor& executor, const TensorRef& a, const TensorRef& b,
            const MutableTensorRef& c, const MatmulOptions& options) {
  check_matmul(executor.memory, a, b, c, options);
  if (c.size() == 0) return;
  enqueue(executor, plan(a, b, c, options));
}

}  // namespace quern::detail
