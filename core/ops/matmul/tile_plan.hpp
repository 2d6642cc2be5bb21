// Which of the three staged tiles a matrix product takes, and about how long.
#pragma once

#include "core/ops/matmul/choice.hpp"

namespace quern::detail {

MatmulChoice plan_tiles(const MatmulProblem& problem, const MatmulOffer& offer);

}  // namespace quern::detail
