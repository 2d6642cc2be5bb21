#pragma once

#include <Kokkos_Core.hpp>

#include "backends/gpu_queues.hpp"
#include "backends/portable/launch.hpp"

namespace quern::detail::hip {

struct Launcher : portable::Launcher<Kokkos::HIP>, GpuQueues {
  using GpuQueues::is_capturing;
  using GpuQueues::processors;
  using GpuQueues::queue_of;

  /// Of the 64 KiB of LDS, Kokkos keeps some for itself.
  static Index most_scratch(const Kokkos::HIP& /*exec*/) { return 48 << 10; }
};

}  // namespace quern::detail::hip
