#include "core/ops/matmul/pieces.hpp"

#include <cstdlib>

namespace quern::detail {
namespace {

template <class Void>
Matrix<Void> from(Matrix<Void> matrix, ElementType type, Index row, Index col) {
  advance(matrix.data, type, row * matrix.row_stride + col * matrix.col_stride);
  matrix.rows -= row;
  matrix.cols -= col;
  return matrix;
}

}  // namespace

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

std::array<MatmulProblem, 2> cut_batches(const MatmulProblem& problem, int axis, Index batch) {
  const Axis<4>& whole = problem.batches.axes[axis];
  const auto with_extent = [&](Index extent) {
    MatmulProblem piece = problem;
    piece.batches.count = problem.batches.count / whole.extent * extent;
    piece.batches.axes[axis].extent = extent;
    return piece;
  };
  MatmulProblem tail = with_extent(whole.extent - batch);
  advance(tail.a.data, problem.type, batch * whole.strides[0]);
  advance(tail.b.data, problem.type, batch * whole.strides[1]);
  advance(tail.bias.data, problem.bias_type, batch * whole.strides[2]);
  advance(tail.c.data, problem.c_type, batch * whole.strides[3]);
  return {with_extent(batch), tail};
}

MatmulProblem part_of(const MatmulProblem& partial, Index part) {
  MatmulProblem piece = partial;
  piece.parts = {};
  piece.a = from(partial.a, partial.type, 0, partial.start_of(part));
  piece.b = from(partial.b, partial.type, 0, partial.start_of(part));
  piece.a.cols = piece.b.cols = partial.depth_of(part);
  advance(piece.c.data, partial.c_type, part * partial.parts.stride);
  return piece;
}

MatmulProblem partial_sums_of(const MatmulProblem& problem, Index parts) {
  const Index unit = 512 / size_of(problem.type);  // a multiple of every tile's depth
  const Index depth = max(divide_up(problem.a.cols, parts * unit), 1) * unit;
  return problem.in_parts(max(divide_up(problem.a.cols, depth), 1), depth,
                          divide_up(problem.c.cols, 4) * 4);
}

}  // namespace quern::detail
