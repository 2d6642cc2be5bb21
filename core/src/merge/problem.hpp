#pragma once

#include "core/kernels/merge_problem.hpp"
#include "core/src/schedule.hpp"

namespace quern::detail {

/// Split attention merges under its own name.
struct LabelledMerge : MergeProblem {
  Label label{"merge_attention", "rows"};
};

}  // namespace quern::detail
