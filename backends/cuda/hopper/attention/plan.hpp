// Which attention takes Hopper's kernel.
#pragma once

#include <optional>

#include "core/ops/attention/choice.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail::hopper {

inline std::optional<AttentionTierPlan> plan_attention(const AttentionProblem& problem,
                                                       bool may_have_packs) {
  const bool holds = size_of(problem.type) == 2 && problem.widest_dim() <= 256 &&
                     problem.k.first.rows > 0 && problem.is_small();
  const bool fills_warpgroups = problem.mean_queries() > 64 || problem.mean_keys() >= 512;
  constexpr AttentionTierPlan plan{"warpgroups", "split_warpgroups", 128};
  const bool is_taken = take_schedule(plan.schedule, fills_warpgroups && may_have_packs) ||
                        take_schedule(plan.split_schedule, false);
  return holds && is_taken ? std::optional(plan) : std::nullopt;
}

}  // namespace quern::detail::hopper
