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

template <class Backend, class Space, class Problem>
void check_indices([[maybe_unused]] const Space& exec, [[maybe_unused]] const Problem& problem) {
  if constexpr (Backend::runs_on_host && HasIndices<Problem>) {
    Backend::await_queue(exec);
    problem.range->check();
  }
}

/// Argument-dependent lookup finds `schedule`, which is the family's own or its pattern's.
template <class T, class Space, class Problem>
void enqueue_on(const Space& exec, const Problem& problem) {
#if defined(__HIP__) || defined(__CUDA__)  // to Clang, no concept can call a device function
  static_assert(Launches<BackendFor<Space>, Space>);
#else
  static_assert(BackendOn<BackendFor<Space>, Space>);
#endif
  check_indices<BackendFor<Space>>(exec, problem);
  schedule<BackendFor<Space>, T>(exec, problem);
}

}  // namespace quern::detail
