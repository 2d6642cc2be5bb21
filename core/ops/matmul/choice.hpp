// Which schedule a matrix product takes, and whether its depth is split or its operands repacked.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/base/tuning.hpp"
#include "core/ops/matmul/pieces.hpp"
#include "core/ops/matmul/problem.hpp"

namespace quern::detail {

enum class MatmulSchedule : std::uint8_t {
  elements,
  shallow,
  direct,
  vector,
  vector_across,
  few_rows,
  small_matrices,
  narrow_tiles,
  small_tiles,
  tiles,
  tier,  ///< one of the back end's second tier
};

/// Up to so many rows or columns, a product needs no matrix units.
inline constexpr int thinnest_product = 4;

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
  bool is_wide = false;      ///< whether the schedule takes the larger of two tiles
  bool needs_packs = false;  ///< of a tier's schedule, whatever the copies cost
  bool transposes = false;   ///< whether the schedule takes the transposed problem
  int lanes = 1;             ///< that `vector_across` has across the columns
  int tile = 0;              ///< among those of `direct`
  int layers = 1;  ///< its subgroups, or a tier's teams, that share the depth of each tile
  std::string_view tier_schedule = {};
  std::optional<MatmulTail> tail = std::nullopt;
  double microseconds = 0;  ///< by the model that chose it, if any
};

/// For each size of a cluster, how many run at a time if each team takes a whole processor.
using ResidentClusters = std::array<int, 9>;

/// What a tier is told, to decide whether it takes a product.
struct MatmulTierQuestion {
  int processors;
  ResidentClusters clusters;
  Index deepest;     ///< that one running sum may be
  bool needs_tiles;  ///< it is too large for the schedules of vectors, few rows and small matrices
  bool are_packed;   ///< the rows of both operands
  bool is_worth_repacking;
};

/// What a back end offers for one type of data.
struct MatmulOffer {
  /// Of a schedule that stages its operands.
  const MatmulTile& tile_of(MatmulSchedule schedule) const;

  int processors;
  int subgroup_width;
  bool gains_from_packs;
  ShallowTile shallow;
  VectorTile vector;
  LineTile vector_across;
  MatmulTile few_rows;
  MatmulTile wide_rows;  ///< or the same
  MatmulTile small_matrices;
  MatmulTile narrow_tiles;  ///< or the small ones
  MatmulTile small_tiles;
  MatmulTile tiles;
  std::optional<MatmulChoice> (*plan_tier)(const MatmulProblem&,
                                           const MatmulTierQuestion&) = nullptr;
  ResidentClusters clusters = {};
  std::span<const DirectTile> direct = {};
};

/// May turn `problem` into its transpose.
MatmulChoice choose(MatmulProblem& problem, const MatmulOffer& offer);

}  // namespace quern::detail
