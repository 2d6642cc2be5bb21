#pragma once

#include <quern/detail/basic_tensor_ref.hpp>
#include <quern/options.hpp>

#include "core/kernels/rows.hpp"

namespace quern::detail {

void check_softmax(Memory memory, const TensorRef& x, const TensorRef& y,
                   const SoftmaxOptions& options);
void check_log_softmax(Memory memory, const TensorRef& x, const TensorRef& y,
                       const SoftmaxOptions& options);

/// The arguments must have passed their check.
SoftmaxProblem softmax_rows(const TensorRef& x, const TensorRef& y, const SoftmaxOptions& options,
                            bool logarithm);

}  // namespace quern::detail
