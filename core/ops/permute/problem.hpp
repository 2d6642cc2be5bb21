// What transpose, permute and the repacking of other operations come down to.
#pragma once

#include "core/base/layout.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail {

/// A copy. How the dimensions were rearranged shows only in the input's strides.
struct PermuteProblem : Lines {
  Label label;
};

}  // namespace quern::detail
