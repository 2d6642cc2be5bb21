// All that the SIMD kernels know of Kokkos: the threads of the caller's instance, their scratch,
// and its workspace.
#pragma once

#include "backends/openmp/work.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail::simd {

using openmp::cache_line;
using openmp::Callback;
using openmp::Scratch;
using openmp::Work;

class Threads {
 public:
  virtual Index count() const = 0;

  /// Shares out `tasks` tasks, as one Kokkos kernel. No result may depend on which thread takes
  /// which. `nanoseconds` is roughly what one core would need for all.
  virtual void share(const Label& label, Index tasks, double nanoseconds, Work work) const = 0;

  /// Calls `use` with that much of the instance's workspace, aligned to a cache line.
  virtual void with_workspace(Index bytes, Callback<void*> use) const = 0;

 protected:
  ~Threads() = default;
};

}  // namespace quern::detail::simd
