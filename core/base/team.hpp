// What a back end launches. A kernel is a copyable type with
//
//   threads               the size of a team
//   resident_teams        how many teams should fit one multiprocessor's registers at a time
//   teams()               how many there are
//   work()                roughly the nanoseconds that one core would take, if a host can run it
//   Scratch               what a team shares; it starts out with arbitrary contents
//   operator()(team, scratch)
//
// It may also have `shape()`, for fewer threads, scratch of another size, or clusters; and
// `inputs()`, the `Footprints` that are worth prefetching. If it has `starts_early`, its teams may
// start while earlier work still runs, and each thread calls `team.await_inputs()` before it
// touches global memory.
#pragma once

#include <type_traits>

#include "core/base/tuning.hpp"

namespace quern::detail {

/// What a kernel's teams need, where that depends on the problem.
struct TeamShape {
  int threads;
  Index scratch_bytes;
  int cluster = 1;
};

template <class Kernel>
TeamShape shape_of(const Kernel& kernel) {
  using Scratch = typename Kernel::Scratch;
  if constexpr (requires { kernel.shape(); }) {
    return kernel.shape();
  } else {
    return {Kernel::threads, std::is_empty_v<Scratch> ? 0 : Index{sizeof(Scratch)}};
  }
}

}  // namespace quern::detail
