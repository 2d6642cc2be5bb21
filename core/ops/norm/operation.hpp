#pragma once

#include <quern/detail/basic_tensor_ref.hpp>
#include <quern/options.hpp>

#include "core/patterns/rows/problem.hpp"

namespace quern::detail {

void check_layer_norm(Memory memory, const TensorRef& x, const TensorRef& y,
                      const NormOptions& options);
void check_rms_norm(Memory memory, const TensorRef& x, const TensorRef& y,
                    const NormOptions& options);

/// The arguments must have passed their check.
NormProblem norm_rows(const TensorRef& x, const TensorRef& y, const NormOptions& options,
                      bool centred);

}  // namespace quern::detail
