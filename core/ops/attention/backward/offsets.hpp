// The offsets of packed sequences in the backward pass, where the calling thread can read them.
#pragma once

#include "core/ops/attention/backward/problem.hpp"
#include "core/ops/attention/offsets.hpp"

namespace quern::detail {

/// As for the forward pass.
template <class Await, class Attend>
void attend_on_host(const AttentionBackwardProblem& problem, const Await& await,
                    const Attend& attend) {
  if (!problem.forward.q_offsets) return attend();
  await();
  check_offsets(problem.forward, problem.operation);
  if (problem.forward.sequences > 0) attend();
  problem.for_each_as_output(clear_uncovered_on_host);
}

}  // namespace quern::detail
