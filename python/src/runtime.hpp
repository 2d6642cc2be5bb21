// Kokkos inside a Python process: started by the first call, and finalised after the interpreter.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <quern/detail/entry_points.hpp>

#include "python/src/dlpack.hpp"

namespace quern::python {

/// Where a call runs.
struct Place {
  dlpack::DeviceType type = dlpack::DeviceType::cpu;
  int device = 0;
  std::uintptr_t stream = 0;
  bool wait = false;                                   ///< for a GPU's work to finish
  int most_threads = std::numeric_limits<int>::max();  ///< on the host, besides OpenMP's limits

  bool is_host() const { return type == dlpack::DeviceType::cpu; }
};

/// The kind of GPU that this build serves, if any.
std::optional<dlpack::DeviceType> served_gpu();

/// The execution spaces of this build, best first.
std::vector<std::string> space_names();

using Work = std::function<void(const detail::Executor&)>;

/// Runs `work` on the instance for `place`. It needs no GIL, and any thread may call it.
void run_at(const Place& place, const Work& work);

/// `quern::release_workspace`, if Kokkos has started. It needs no GIL.
void release_workspace_if_started();

/// Waits for the calls under way, and finalises Kokkos if this module started it.
void stop_runtime();

}  // namespace quern::python
