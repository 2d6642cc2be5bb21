// `table[indices[i]] = op(table[indices[i]], list[i])`: the scatters that `scatter_add` does not
// cover.
#pragma once

#include "core/patterns/program/problem.hpp"
#include "core/runtime/indices.hpp"

namespace quern::detail {

/// Both matrices hold double, or `Index` if `is_integer`. The operation is no sum of doubles.
struct CombineProblem {
  Matrix<const void> list;
  Integers indices;
  Matrix<void> table;
  Op op;
  bool is_integer;
  const IndexRange* range;
};

}  // namespace quern::detail
