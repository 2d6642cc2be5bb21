#pragma once

#include <string>

#include <Kokkos_Core.hpp>

#include "backends/gpu_queues.hpp"
#include "backends/hip/subgroup.hpp"
#include "backends/portable/launch.hpp"

namespace quern::detail::hip {

struct Launcher : portable::Launcher<Kokkos::HIP>, GpuQueues {
  using GpuQueues::is_capturing;
  using GpuQueues::processors;
  using GpuQueues::queue_of;

  /// Of the 64 KiB of LDS, Kokkos keeps some for itself.
  static Index most_scratch(const Kokkos::HIP& /*exec*/) { return 48 << 10; }

  /// HIP's second launch bound counts wavefronts on one of a compute unit's SIMDs, of which CDNA
  /// has four.
  template <class Kernel>
  static void launch(const Kokkos::HIP& exec, const std::string& label, Index teams,
                     const Kernel& kernel) {
    constexpr int wavefronts = Kernel::resident_teams * Kernel::threads / Subgroup::subgroup_width;
    portable::Launcher<Kokkos::HIP>::launch<Kernel, max(wavefronts / 4, 1)>(exec, label, teams,
                                                                            kernel);
  }
};

}  // namespace quern::detail::hip
