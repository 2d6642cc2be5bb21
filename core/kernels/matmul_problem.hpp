#pragma once

#include "core/kernels/layout.hpp"

namespace quern::detail {

/// `c = alpha * a b^T + beta * c` for each batch. Both operands have their depth as columns.
struct MatmulProblem {
  ElementType type;
  Matrix<const void> a;
  Matrix<const void> b;
  Matrix<void> c;
  IndexMap<3> batches;
  double alpha;
  double beta;
};

}  // namespace quern::detail
