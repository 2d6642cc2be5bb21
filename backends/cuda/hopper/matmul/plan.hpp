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
  int speed = 0;        ///< in percent, of those that are chosen by it
  double epilogue = 0;  ///< in microseconds, likewise
  int resident_teams = 1;
  bool splits_floats = false;  ///< into three terms; the others take 16-bit types and TF32
};

inline constexpr std::array warpgroup_shapes{
    WarpgroupShape{.rows = 128, .cols = 256, .speed = 100, .epilogue = 1.9},
    WarpgroupShape{.rows = 128, .cols = 128, .speed = 90, .epilogue = 1.1},
    WarpgroupShape{.rows = 64, .cols = 128, .speed = 75, .epilogue = 0.65},
    WarpgroupShape{.rows = 64, .cols = 128, .resident_teams = 2},
    WarpgroupShape{.rows = 128, .cols = 128, .speed = 25, .epilogue = 2.5, .splits_floats = true},
    WarpgroupShape{.rows = 64, .cols = 64, .speed = 15, .epilogue = 1.5, .splits_floats = true}};

/// The names of their schedules.
inline constexpr std::array<std::string_view, 6> warpgroup_schedules{
    "warpgroups",         "small_warpgroups", "smallest_warpgroups",
    "shallow_warpgroups", "float_warpgroups", "small_float_warpgroups"};

std::optional<MatmulChoice> plan_matmul(const MatmulProblem& problem,
                                        const MatmulTierQuestion& question);

}  // namespace quern::detail::hopper
