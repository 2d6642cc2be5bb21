// The tile, layers and parts with which the schedule `direct` takes the least time.
#pragma once

#include "core/ops/matmul/choice.hpp"

namespace quern::detail {

/// `offer` must have direct tiles. Some of them want the product transposed.
MatmulChoice plan_direct(const MatmulProblem& problem, const MatmulOffer& offer);

}  // namespace quern::detail
