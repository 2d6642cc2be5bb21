// The warpgroup schedules' tiles, and which of them cover an output in the least time.
#pragma once

#include <array>

#include "core/ops/matmul/choice.hpp"

namespace quern::detail {

/// The output tile of a warpgroup schedule, and its speed on a full device beside the largest's.
struct WarpgroupShape {
  MatmulSchedule schedule;
  int rows;
  int cols;
  int speed = 0;  ///< in percent, of those that are chosen by it
  int resident_teams = 1;
};

inline constexpr std::array warpgroup_shapes{
    WarpgroupShape{MatmulSchedule::warpgroups, 128, 256, 100},
    WarpgroupShape{MatmulSchedule::small_warpgroups, 128, 128, 90},
    WarpgroupShape{MatmulSchedule::smallest_warpgroups, 64, 128, 75},
    WarpgroupShape{.schedule = MatmulSchedule::shallow_warpgroups,
                   .rows = 64,
                   .cols = 128,
                   .resident_teams = 2}};

MatmulChoice fewest_waves(const MatmulProblem& problem, int processors);

}  // namespace quern::detail
