// The step from a space and an element type to one operation's `schedule` function.
#pragma once

#include "backends/select.hpp"
#include "core/src/dispatch.hpp"

namespace quern::detail {

/// Argument-dependent lookup finds `schedule` in the operation's `schedules.hpp`.
template <class Space, class Problem>
void enqueue_on(const Space& exec, const Problem& problem) {
  with_type(problem.type, [&]<class T>() { schedule<BackendFor<Space>, T>(exec, problem); });
}

}  // namespace quern::detail
