// Which attention takes Hopper's kernel.
#pragma once

#include <optional>
#include <string_view>

#include "core/ops/attention/problem.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail::hopper {

inline std::optional<std::string_view> plan_attention(const AttentionProblem& problem,
                                                      bool may_have_packs) {
  const bool holds = size_of(problem.type) == 2 && problem.widest_dim() <= 256 &&
                     problem.k.first.rows > 0 && problem.is_small();
  const bool fills_warpgroups = problem.mean_queries() > 64 || problem.mean_keys() >= 512;
  if (holds && take_schedule("warpgroups", fills_warpgroups && may_have_packs)) return "warpgroups";
  return std::nullopt;
}

}  // namespace quern::detail::hopper
