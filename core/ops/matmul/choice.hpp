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
  tier,  ///< one of the back end's second tier
};

/// The output from a corner on, which takes another of the tier's schedules in a second launch.
struct MatmulTail {
  Index row;
  Index col;
  std::string_view schedule;
};

struct MatmulChoice {
  std::string_view name() const;

  MatmulSchedule schedule;
  Index parts = 1;  ///< of the depth, for split-K
  std::array<bool, 2> repacks = {};
  bool along_depth = false;  ///< whether a copy must lie so, and not as its original does
  bool shifts = false;       ///< whether few rows take their operands misaligned as they are
  bool is_wide = false;      ///< whether they take the wide tile
  std::string_view tier_schedule = {};
  std::optional<MatmulTail> tail = std::nullopt;
};

/// What a tier is told, to decide whether it takes a product.
struct MatmulTierQuestion {
  int processors;
  bool needs_tiles;  ///< it is too large for the schedules of vectors, few rows and small matrices
  bool are_packed;   ///< the rows of both operands
  bool is_worth_repacking;
};

/// What a back end offers for one type of data.
struct MatmulOffer {
  int processors;
  bool gains_from_packs;
  VectorTile vector;
  MatmulTile few_rows;
  MatmulTile wide_rows;  ///< or the same
  MatmulTile small_matrices;
  MatmulTile small_tiles;
  MatmulTile tiles;
  std::optional<MatmulChoice> (*plan_tier)(const MatmulProblem&,
                                           const MatmulTierQuestion&) = nullptr;
};

/// May turn `problem` into its transpose.
MatmulChoice choose(MatmulProblem& problem, const MatmulOffer& offer);

}  // namespace quern::detail
