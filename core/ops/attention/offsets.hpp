// The offsets of packed sequences, where the calling thread can read them.
#pragma once

#include "core/ops/attention/problem.hpp"

namespace quern::detail {

/// Throws if the offsets decrease or leave their tensor.
void check_offsets(std::string_view operation, const char* name, const Integers& offsets,
                   Index sequences, Index tokens);

void check_offsets(const AttentionProblem& problem, std::string_view operation);

void clear_uncovered_on_host(const AttentionProblem& problem);

/// `await()` waits until the offsets can be read, and `attend()` launches the kernels.
template <class Await, class Attend>
void attend_on_host(const AttentionProblem& problem, const Await& await, const Attend& attend) {
  if (!problem.q_offsets) return attend();
  await();
  check_offsets(problem, problem.operation());
  if (problem.sequences > 0) attend();
  clear_uncovered_on_host(problem);
}

}  // namespace quern::detail
