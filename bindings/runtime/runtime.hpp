// Kokkos inside a process that need not know of it: started by the first call, and finalised at
// exit.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <quern/detail/entry_points.hpp>

namespace quern::bindings {

/// Where a call runs.
struct Place {
  bool is_gpu = false;
  int device = 0;
  std::uintptr_t stream = 0;
  bool wait = false;                                   ///< for a GPU's work to finish
  int most_threads = std::numeric_limits<int>::max();  ///< on the host, besides OpenMP's limits

  bool is_host() const { return !is_gpu; }
};

/// The execution spaces of this build, best first.
std::vector<std::string> space_names();

using Work = std::function<void(const detail::Executor&)>;

/// Runs `work` on the instance for `place`.  Any thread may call it.
void run_at(const Place& place, const Work& work);

/// Whether CUDA knows that a GPU cannot reach this address.
bool is_beyond_gpu(const void* address, int device);

/// `quern::release_workspace`, if Kokkos has started.
void release_workspace_if_started();

/// Waits for the calls under way, and finalises Kokkos if a call started it.
void stop_runtime();

}  // namespace quern::bindings
