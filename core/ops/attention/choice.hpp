// Which schedule attention takes, and which of its tensors are repacked.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/base/tuning.hpp"
#include "core/ops/attention/key_shares.hpp"
#include "core/ops/attention/problem.hpp"
#include "core/ops/attention/stacks.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail {

enum class AttentionSchedule : std::uint8_t { groups, short_tiles, tiles, tier };

/// How a second tier would take a problem.
struct AttentionTierPlan {
  std::string_view schedule;
  std::string_view split_schedule;  ///< its name with the keys in parts
  int queries;                      ///< of a team, of which a processor has one
};

/// What a back end offers for one type of data.
struct AttentionOffer {
  bool gains_from_packs;
  AttentionTile short_tile;  ///< the widest
  AttentionTile long_tile;   ///< a typical one for this problem
  int processors;
  AttentionTile group_tile;      ///< for this problem
  Index carry_period = 1 << 16;  ///< of that tile
  /// Nothing, unless a second tier takes the problem. `may_have_packs` says that the inputs have
  /// packed rows, or are worth repacking.
  std::optional<AttentionTierPlan> (*plan_tier)(const AttentionProblem&,
                                                bool may_have_packs) = nullptr;
};

struct AttentionChoice {
  AttentionSchedule schedule;
  Label label;
  std::array<bool, 4> repacks = {};
  KeySharing sharing = {};
};

AttentionChoice choose(const AttentionProblem& problem, const AttentionOffer& offer);

/// Of a table's tiles that fit in `scratch`: the first that holds the head dimensions, or else the
/// widest that takes them in slices, or else none. One for few queries must hold all `rows`.
const AttentionTile* tile_for(std::span<const AttentionTile> table, const AttentionProblem& problem,
                              Index scratch, Index rows = 0);

/// Whether the kernels for groups must be `General`.
bool needs_general_groups(const AttentionProblem& problem, Index carry_period);

}  // namespace quern::detail
