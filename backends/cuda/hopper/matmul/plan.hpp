// Which products take Hopper's kernels, and in which tiles.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "core/ops/matmul/choice.hpp"

namespace quern::detail::hopper {

/// The output tile of a schedule, and its speed on a full device beside the largest's.
struct WarpgroupShape {
  int rows;
  int cols;
  int speed = 0;  ///< in percent, of those that are chosen by it
  int resident_teams = 1;
};

inline constexpr std::array warpgroup_shapes{
    WarpgroupShape{.rows = 128, .cols = 256, .speed = 100},
    WarpgroupShape{.rows = 128, .cols = 128, .speed = 90},
    WarpgroupShape{.rows = 64, .cols = 128, .speed = 75},
    WarpgroupShape{.rows = 64, .cols = 128, .resident_teams = 2}};

/// The names of their schedules.
inline constexpr std::array<std::string_view, 4> warpgroup_schedules{
    "warpgroups", "small_warpgroups", "smallest_warpgroups", "shallow_warpgroups"};

std::optional<MatmulChoice> plan_matmul(const MatmulProblem& problem,
                                        const MatmulTierQuestion& question);

}  // namespace quern::detail::hopper
