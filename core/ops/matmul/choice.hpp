// Which schedule a matrix product takes, and whether its depth is split or its operands repacked.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/base/tuning.hpp"
#include "core/ops/matmul/pieces.hpp"
#include "core/ops/matmul/problem.hpp"

namespace quern::detail {

enum class MatmulSchedule : std::uint8_t {
  elements,
  vector,
  few_rows,
  small_matrices,
  small_tiles,
  tiles,
  shallow_warpgroups,
  smallest_warpgroups,
  small_warpgroups,
  warpgroups,
};

std::string_view name_of(MatmulSchedule schedule);

/// What a back end offers for one type of data.
struct MatmulOffer {
  int processors;
  bool gains_from_packs;
  bool has_warpgroups;
  VectorTile vector;
  MatmulTile few_rows;
  MatmulTile wide_rows;  ///< or the same
  MatmulTile small_matrices;
  MatmulTile small_tiles;
  MatmulTile tiles;
};

struct MatmulChoice {
  MatmulSchedule schedule;
  Index parts = 1;  ///< of the depth
  std::array<bool, 2> repacks = {};
  bool along_depth = false;  ///< whether a copy must lie so, and not as its original does
  bool shifts = false;       ///< whether few rows take their operands misaligned as they are
  bool is_wide = false;      ///< whether they take the wide tile
  /// Where the largest warpgroup tiles would leave their last wave mostly empty, the output from
  /// this corner on takes smaller ones.
  Index tail_row = 0;
  Index tail_col = 0;
  std::optional<MatmulSchedule> tail = std::nullopt;
};

/// May turn `problem` into its transpose.
MatmulChoice choose(MatmulProblem& problem, const MatmulOffer& offer);

}  // namespace quern::detail
