// Into how many parts split-K cuts the depth of a matrix product.
#pragma once

#include "core/ops/matmul/choice.hpp"

namespace quern::detail {

/// As many as occupy the processors, if the tiles alone would leave many of them idle.
Index parts_to_occupy(const MatmulProblem& problem, const MatmulOffer& offer,
                      const MatmulChoice& choice);

/// A running sum drifts: matrix units truncate, and the roundings of equal terms all go one way. So
/// a longer one is split, and its parts are added with compensation. At these depths a 16-bit
/// result has drifted by less than its own rounding.
Index deepest_part(const MatmulProblem& problem, const MatmulOffer& offer,
                   const MatmulChoice& choice);

}  // namespace quern::detail
