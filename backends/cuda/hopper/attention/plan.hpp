// Which attention takes Hopper's kernels.
#pragma once

#include <optional>

#include "core/ops/attention/backward/problem.hpp"
#include "core/ops/attention/choice.hpp"
#include "core/ops/attention/stacks.hpp"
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

inline Stack operand_of(const AttentionBackwardProblem& problem, Side side, int operand) {
  return stack_of(problem.forward, problem.sides[side].operands[operand],
                  side == query_side ? problem.forward.heads : problem.key_heads());
}

inline bool takes_gradients(const AttentionBackwardProblem& problem) {
  const AttentionProblem& forward = problem.forward;
  bool holds = forward.widest_dim() <= 128 && forward.is_small();
  for (const Side side : {query_side, key_side}) {
    for (const int operand : {SideTensors::vectors, SideTensors::values})
      holds = holds && operand_of(problem, side, operand).has_packed_rows();
  }
  // A narrow head wastes half of a tile, which only many steps make up for beside the options.
  const Index shortest = forward.is_general() && forward.widest_dim() <= 32 ? 256 : 65;
  return holds &&
         take_schedule("warpgroups", max(forward.mean_queries(), forward.mean_keys()) >= shortest);
}

}  // namespace quern::detail::hopper
