#include "core/src/matmul/pieces.hpp"

#include <cstddef>
#include <cstdlib>
#include <type_traits>

namespace quern::detail {

bool lies_across_depth(const Matrix<const void>& operand) {
  return operand.row_stride != 0 &&
         (operand.col_stride == 0 || std::abs(operand.row_stride) < std::abs(operand.col_stride));
}

Stack stack_of(const MatmulProblem& problem, int operand, bool along_depth) {
  Stack stack{problem.type, operand == 0 ? problem.a : problem.b, {}};
  stack.batches.rank = problem.batches.rank;
  for (int i = 0; i < problem.batches.rank; ++i) {
    const Axis<4>& axis = problem.batches.axes[i];
    stack.batches.axes[i] = {axis.extent, {axis.strides[operand]}};
  }
  return !along_depth && lies_across_depth(stack.first) ? stack.transposed() : stack;
}

void replace(MatmulProblem& problem, int operand, const Stack& copy, bool along_depth) {
  Matrix<const void>& matrix = operand == 0 ? problem.a : problem.b;
  matrix = !along_depth && lies_across_depth(matrix) ? copy.first.transposed() : copy.first;
  for (int i = 0; i < problem.batches.rank; ++i) {
    problem.batches.axes[i].strides[operand] = copy.batches.axes[i].strides[0];
  }
}

std::array<MatmulProblem, 2> cut_at(const MatmulProblem& problem, Index row, Index col) {
  const auto from = []<class Void>(Matrix<Void> matrix, ElementType type, Index down,
                                   Index across) {
    using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
    if (matrix.data == nullptr) return matrix;
    matrix.data = static_cast<Byte*>(matrix.data) +
                  (down * matrix.row_stride + across * matrix.col_stride) * size_of(type);
    matrix.rows -= down;
    matrix.cols -= across;
    return matrix;
  };
  MatmulProblem head = problem;
  if (row > 0) head.a.rows = head.bias.rows = head.c.rows = row;
  if (col > 0) head.b.rows = head.bias.cols = head.c.cols = col;
  MatmulProblem tail = problem;
  tail.a = from(problem.a, problem.type, row, 0);
  tail.b = from(problem.b, problem.type, col, 0);
  tail.bias = from(problem.bias, problem.bias_type, row, col);
  tail.c = from(problem.c, problem.c_type, row, col);
  return {head, tail};
}

MatmulProblem partial_sums_of(const MatmulProblem& problem, Index parts) {
  const Index unit = 512 / size_of(problem.type);  // a multiple of every tile's depth
  const Index depth = max(divide_up(problem.a.cols, parts * unit), 1) * unit;
  return problem.in_parts(max(divide_up(problem.a.cols, depth), 1), depth,
                          divide_up(problem.c.cols, 4) * 4);
}

}  // namespace quern::detail
