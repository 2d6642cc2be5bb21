// The step from a space and an element type to one operation's `schedule` function.
#pragma once

#include "core/runtime/dispatch.hpp"
#include "core/runtime/enqueue.hpp"

// The tests compile the same schedules for emulated GPUs, by naming a header of their own here.
#ifdef QUERN_SELECT_BACKEND
#include QUERN_SELECT_BACKEND
#else
#include "backends/select.hpp"
#endif

namespace quern::detail {

/// Argument-dependent lookup finds `schedule` in the operation's `schedules.hpp`.
template <class Space, class Problem>
void enqueue_on(const Space& exec, const Problem& problem) {
  with_type(problem.type, [&]<class T>() { schedule<BackendFor<Space>, T>(exec, problem); });
}

}  // namespace quern::detail
