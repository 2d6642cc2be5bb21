// The offsets of packed sequences, where the calling thread can read them.
#pragma once

#include "backends/portable/allocator.hpp"
#include "core/ops/attention/problem.hpp"

namespace quern::detail {

/// Throws if the offsets decrease or leave their tensor.
void check_offsets(const char* name, const Integers& offsets, Index sequences, Index tokens);

void check_offsets(const AttentionProblem& problem);

void clear_uncovered_on_host(const AttentionProblem& problem);

/// `attend()` launches the kernels of any attention.
template <class Space, class Attend>
void attend_on_host(const Space& exec, const AttentionProblem& problem, const Attend& attend) {
  if (!problem.q_offsets) return attend();
  if constexpr (!portable::is_synchronous<Space>) exec.fence("quern::attention_varlen::offsets");
  check_offsets(problem);
  if (problem.sequences > 0) attend();
  clear_uncovered_on_host(problem);
}

}  // namespace quern::detail
