// Chooses the box of the schedule `runs`, and its layout in scratch.
#pragma once

#include <optional>

#include "core/ops/permute/kernels/runs.hpp"

namespace quern::detail {

/// Each of a team's `subgroups` writes a `batch` of elements at a time. There is no plan unless
/// both tensors have contiguous runs, and the box has few enough axes.
std::optional<RunBoxes> plan_runs(const Lines& lines, int batch, int subgroups, int processors);

}  // namespace quern::detail
