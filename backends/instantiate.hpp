// The team kernels of a family of operations, for the back end of a space.
#pragma once

#include "core/base/backend.hpp"
#include "core/runtime/enqueue.hpp"
#include "core/runtime/indices.hpp"

// The tests compile the same schedules for emulated GPUs, by naming a header of their own here.
#ifdef QUERN_SELECT_BACKEND
#include QUERN_SELECT_BACKEND
#else
#include "backends/select.hpp"
#endif

namespace quern::detail {

/// Argument-dependent lookup finds `schedule`, which is the family's own or its pattern's.
template <class T, class Space, class Problem>
void enqueue_on(const Space& exec, const Problem& problem) {
#if defined(__HIP__) || defined(__CUDA__)  // to Clang, no concept can call a device function
  static_assert(Launches<BackendFor<Space>, Space>);
#else
  static_assert(BackendOn<BackendFor<Space>, Space>);
#endif
  if constexpr (BackendFor<Space>::runs_on_host && HasIndices<Problem>) {
    BackendFor<Space>::await_queue(exec);
    problem.range->check();
  }
  schedule<BackendFor<Space>, T>(exec, problem);
}

}  // namespace quern::detail
