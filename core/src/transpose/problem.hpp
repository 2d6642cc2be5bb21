#pragma once

#include <quern/detail/basic_tensor_ref.hpp>

#include "core/kernels/layout.hpp"

namespace quern::detail {

/// A copy. Which dimensions were swapped shows only in the input's strides.
struct TransposeProblem : Lines {};

/// The extents of the output. Throws if `x` has too few dimensions.
Dims transpose_extents(const TensorRef& x);

void check_transpose(Memory memory, const TensorRef& x, const TensorRef& y);

}  // namespace quern::detail
