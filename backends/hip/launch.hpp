#pragma once

#include <Kokkos_Core.hpp>

#include "backends/portable/launch.hpp"

namespace quern::detail::hip {

struct Launcher : portable::Launcher<Kokkos::HIP> {
  static int processors(const Kokkos::HIP& exec) {
    return exec.hip_device_prop().multiProcessorCount;
  }
};

}  // namespace quern::detail::hip
