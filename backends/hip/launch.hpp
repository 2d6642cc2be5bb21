#pragma once

#include <Kokkos_Core.hpp>

#include "backends/gpu_runtime.hpp"
#include "backends/portable/launch.hpp"

namespace quern::detail::hip {

struct Launcher : portable::Launcher<Kokkos::HIP> {
  static int processors(const Kokkos::HIP& exec) { return properties_of(exec).multiProcessorCount; }
};

}  // namespace quern::detail::hip
