// Attention's tensors one by one, numbered `q`, `k`, `v`, `out`.
#pragma once

#include "core/ops/attention/problem.hpp"
#include "core/ops/permute/repack.hpp"

namespace quern::detail {

inline constexpr int attention_output = 3;

Stack stack_of(const AttentionProblem& problem, int tensor);

/// Puts a copy of that in its place.
void replace(AttentionProblem& problem, int tensor, const Stack& copy);

}  // namespace quern::detail
