// A matrix product's operands one by one, and the smaller products into which it can be cut.
#pragma once

#include <array>

#include "core/ops/matmul/problem.hpp"
#include "core/runtime/repack.hpp"
#include "core/tile/operand_tile.hpp"

namespace quern::detail {

/// Whether `a` or `b` is more closely packed along its outer index than along its depth.
bool lies_across_depth(const Matrix<const void>& operand);

/// Calls `visit.operator()<Order>()` with the order in which to keep `operand` in scratch.
template <class Backend, class Visit>
void with_order(const Matrix<const void>& operand, const Visit& visit) {
  if (lies_across_depth(operand)) {
    visit.template operator()<Contiguous::outer>();
  } else {
    visit.template operator()<staged_as<Backend>(Contiguous::depth)>();
  }
}

/// `a` (0) or `b` (1), with its closer index along the rows, or in any case its depth.
Stack stack_of(const MatmulProblem& problem, int operand, bool along_depth = false);

/// Puts a copy of that in its place.
void replace(MatmulProblem& problem, int operand, const Stack& copy, bool along_depth = false);

/// The problems before and from one row or one column of the output. The other index is zero.
std::array<MatmulProblem, 2> cut_at(const MatmulProblem& problem, Index row, Index col);

/// The same for one position on an axis of the batches.
std::array<MatmulProblem, 2> cut_batches(const MatmulProblem& problem, int axis, Index batch);

/// `problem` in up to so many parts, each of whole tiles.
MatmulProblem partial_sums_of(const MatmulProblem& problem, Index parts);

/// One part of that, as a problem of its own.
MatmulProblem part_of(const MatmulProblem& partial, Index part);

}  // namespace quern::detail
