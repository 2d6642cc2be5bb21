// Which products take Hopper's kernels, and in which tiles.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "core/ops/matmul/choice.hpp"

namespace quern::detail::hopper {

/// As many teams as a cluster may have on any device.
inline constexpr int most_layers = 8;

/// What a launch takes in microseconds, as `./dev sweep matmul` measures it.
struct WarpgroupTimes {
  double start = 0;   ///< with one tile on each processor, besides its steps
  double step = 0;    ///< for each 128 bytes of the depth
  double tile = 0;    ///< for each further one on a processor, besides its steps
  double layers = 0;  ///< to add those up, if there are several
};

/// The output tile of a schedule. One without times is not chosen by them.
struct WarpgroupShape {
  int rows;
  int cols;
  WarpgroupTimes times = {};
  int resident_teams = 1;
  bool splits_floats = false;  ///< into three terms; the others take 16-bit types and TF32
};

/// With the times of an H200.
inline constexpr std::array warpgroup_shapes{
    WarpgroupShape{.rows = 128, .cols = 256, .times = {5.53, 0.659, 1.81, 3.24}},
    WarpgroupShape{.rows = 192, .cols = 192, .times = {7.18, 0.714, 3.24, 1.64}},
    WarpgroupShape{.rows = 128, .cols = 192, .times = {5.41, 0.498, 2.78, 1.83}},
    WarpgroupShape{.rows = 128, .cols = 128, .times = {4.84, 0.325, 1.33, 1.81}},
    WarpgroupShape{.rows = 128, .cols = 64, .times = {4.18, 0.229, 0.773, 0.89}},
    WarpgroupShape{.rows = 64, .cols = 128, .times = {4.38, 0.182, 0.867, 1.3}},
    WarpgroupShape{.rows = 64, .cols = 64, .times = {3.84, 0.163, 0.613, 0.91}},
    WarpgroupShape{.rows = 64, .cols = 128, .resident_teams = 2},
    WarpgroupShape{
        .rows = 128, .cols = 128, .times = {6.67, 1.25, 3.61, 0.68}, .splits_floats = true},
    WarpgroupShape{
        .rows = 64, .cols = 64, .times = {4.57, 0.511, 1.03, 0.58}, .splits_floats = true}};

/// The names of their schedules.
inline constexpr std::array<std::string_view, warpgroup_shapes.size()> warpgroup_schedules{
    "warpgroups",        "square_warpgroups",     "medium_warpgroups",   "small_warpgroups",
    "narrow_warpgroups", "short_warpgroups",      "smallest_warpgroups", "shallow_warpgroups",
    "float_warpgroups",  "small_float_warpgroups"};

/// TF32 has no registers for tiles of 192 columns.
constexpr bool takes_tf32(const WarpgroupShape& shape) { return shape.cols != 192; }

std::optional<MatmulChoice> plan_matmul(const MatmulProblem& problem,
                                        const MatmulTierQuestion& question);

}  // namespace quern::detail::hopper
