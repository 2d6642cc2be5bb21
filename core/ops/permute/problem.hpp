#pragma once

#include <quern/detail/basic_tensor_ref.hpp>

#include "core/base/layout.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail {

/// A copy. How the dimensions were rearranged shows only in the input's strides.
struct PermuteProblem : Lines {
  Label label;
};

// The extents of the output. These throw if `x` cannot be so rearranged.
Dims transpose_extents(const TensorRef& x);
Dims permute_extents(const TensorRef& x, const Dims& order);

void check_transpose(Memory memory, const TensorRef& x, const TensorRef& y);
void check_permute(Memory memory, const TensorRef& x, const TensorRef& y, const Dims& order);

}  // namespace quern::detail
