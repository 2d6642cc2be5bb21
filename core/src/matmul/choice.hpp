// Which schedule a matrix product takes, and whether its depth is split or its operands repacked.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/kernels/matmul_problem.hpp"
#include "core/kernels/operand_tile.hpp"
#include "core/kernels/tiles.hpp"
#include "core/src/repack.hpp"

namespace quern::detail {

enum class MatmulSchedule : std::uint8_t {
  elements,
  vector,
  few_rows,
  small_matrices,
  small_tiles,
  tiles,
  smallest_warpgroups,
  small_warpgroups,
  warpgroups,
};

std::string_view name_of(MatmulSchedule schedule);

/// The output tile of a warpgroup schedule, and its speed on a full device beside the largest's.
struct WarpgroupShape {
  MatmulSchedule schedule;
  int rows;
  int cols;
  double speed;
};

inline constexpr std::array warpgroup_shapes{
    WarpgroupShape{MatmulSchedule::warpgroups, 128, 256, 1},
    WarpgroupShape{MatmulSchedule::small_warpgroups, 128, 128, 0.9},
    WarpgroupShape{MatmulSchedule::smallest_warpgroups, 64, 128, 0.75}};

/// What a back end offers for one type of data.
struct MatmulOffer {
  int processors;
  bool gains_from_packs;
  bool has_warpgroups;
  VectorTile vector;
  MatmulTile few_rows;
  MatmulTile small_matrices;
  MatmulTile small_tiles;
  MatmulTile tiles;
};

struct MatmulChoice {
  MatmulSchedule schedule;
  Index parts = 1;  ///< of the depth
  std::array<bool, 2> repacks = {};
  /// Where the largest warpgroup tiles would leave their last wave mostly empty, the output from
  /// this corner on takes smaller ones.
  Index tail_row = 0;
  Index tail_col = 0;
  std::optional<MatmulSchedule> tail = std::nullopt;
};

/// May turn `problem` into its transpose.
MatmulChoice choose(MatmulProblem& problem, const MatmulOffer& offer);

/// Whether `a` or `b` is more closely packed along its outer index than along its depth.
bool lies_across_depth(const Matrix<const void>& operand);

/// Calls `visit.operator()<Order>()` with the order in which to keep `operand` in scratch.
template <class Backend, class Visit>
void with_order(const Matrix<const void>& operand, const Visit& visit) {
  if (lies_across_depth(operand)) {
    visit.template operator()<Contiguous::outer>();
  } else {
    visit.template operator()<staged_as<Backend>(Contiguous::depth)>();
  }
}

/// `a` (0) or `b` (1), with its closer index along the rows.
Stack stack_of(const MatmulProblem& problem, int operand);

/// Puts a copy of that in its place.
void replace(MatmulProblem& problem, int operand, const Stack& copy);

/// The problems before and from one row or one column of the output. The other index is zero.
std::array<MatmulProblem, 2> cut_at(const MatmulProblem& problem, Index row, Index col);

/// The problem of the partial sums over `parts` parts of the depth, as a dense
/// `[batch, part, row, col]` that still lacks its data.
MatmulProblem partial_sums_of(const MatmulProblem& problem, Index parts);

}  // namespace quern::detail
