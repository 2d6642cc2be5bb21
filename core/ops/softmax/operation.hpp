#pragma once

#include <quern/detail/basic_tensor_ref.hpp>
#include <quern/options.hpp>

#include "core/patterns/rows/problem.hpp"

namespace quern::detail {

/// A tensor of rank 0 is one row of one element.
template <class Ref>
Ref at_least_1d(const Ref& tensor) {
  return tensor.rank() == 0 ? tensor.with_layout({1}, {1}) : tensor;
}

void check_softmax(Memory memory, const TensorRef& x, const TensorRef& y,
                   const SoftmaxOptions& options);
void check_log_softmax(Memory memory, const TensorRef& x, const TensorRef& y,
                       const SoftmaxOptions& options);

/// The arguments must have passed their check, and have at least one dimension.
SoftmaxProblem softmax_rows(const TensorRef& x, const TensorRef& y, const SoftmaxOptions& options,
                            bool logarithm);

}  // namespace quern::detail
