#pragma once

#include <quern/detail/basic_tensor_ref.hpp>
#include <quern/options.hpp>

#include "core/ops/matmul/problem.hpp"

namespace quern::detail {

/// The extents of `a b`. Throws if there is no such product.
Dims matmul_extents(const TensorRef& a, const TensorRef& b);

void check_matmul(Memory memory, const TensorRef& a, const TensorRef& b, const TensorRef& c,
                  const MatmulOptions& options);

/// The arguments must have passed their check, and `c` must have elements.
MatmulProblem matmul_problem(const TensorRef& a, const TensorRef& b, const MutableTensorRef& c,
                             const MatmulOptions& options);

}  // namespace quern::detail
