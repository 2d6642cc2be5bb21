#pragma once

#include <quern/detail/basic_tensor_ref.hpp>
#include <quern/options.hpp>

#include "core/kernels/layout.hpp"

namespace quern::detail {

/// Each line is one row.
struct SoftmaxProblem : Lines {};

void check_softmax(Memory memory, const TensorRef& x, const TensorRef& y,
                   const SoftmaxOptions& options);

}  // namespace quern::detail
