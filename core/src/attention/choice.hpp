// Which schedule attention takes, and which of its tensors are repacked.
#pragma once

#include <array>
#include <cstdint>

#include "core/kernels/attention_problem.hpp"
#include "core/kernels/key_shares.hpp"
#include "core/kernels/tiles.hpp"
#include "core/src/repack.hpp"
#include "core/src/schedule.hpp"

namespace quern::detail {

enum class AttentionSchedule : std::uint8_t { groups, short_tiles, tiles, warpgroups };

/// Up to so many queries of a sequence go by groups.
inline constexpr int few_queries = 16;

/// What a back end offers for one type of data.
struct AttentionOffer {
  bool gains_from_packs;
  bool has_warpgroups;
  int short_queries;  ///< of its short tiles
  int processors;
  AttentionTile group_tile;  ///< for this problem
};

/// Tensors are numbered `q`, `k`, `v`, `out`.
struct AttentionChoice {
  static constexpr int out = 3;

  AttentionSchedule schedule;
  Label label;
  std::array<bool, 4> repacks = {};
  KeySharing sharing = {};
};

AttentionChoice choose(const AttentionProblem& problem, const AttentionOffer& offer);

/// Whether the kernels for groups need not be `General`.
bool has_lean_groups(const AttentionProblem& problem);

Stack stack_of(const AttentionProblem& problem, int tensor);

/// Puts a copy of that in its place.
void replace(AttentionProblem& problem, int tensor, const Stack& copy);

}  // namespace quern::detail
