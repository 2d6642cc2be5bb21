#pragma once

#include <mutex>
#include <string>

#include <Kokkos_Core.hpp>

#include "backends/gpu_allocator.hpp"
#include "backends/hip/subgroup.hpp"
#include "backends/portable/launch.hpp"

namespace quern::detail::hip {

struct Launcher : portable::Launcher<Kokkos::HIP, Subgroup> {
  static int processors(const Kokkos::HIP& exec) {
    return attribute_of(device_of(exec), hipDeviceAttributeMultiprocessorCount);
  }

  static GpuAllocator allocator_of(const Kokkos::HIP& exec) { return GpuAllocator(exec); }

  /// Of the 64 KiB of LDS, Kokkos keeps some for itself.
  static Index most_scratch(const Kokkos::HIP& /*exec*/) { return 48 << 10; }

  /// HIP's second launch bound counts wavefronts on one of a compute unit's SIMDs, of which CDNA
  /// has four.
  template <class Kernel>
  static void launch(const Kokkos::HIP& exec, const std::string& label, Index teams,
                     const Kernel& kernel) {
    constexpr int wavefronts = Kernel::resident_teams * Kernel::threads / Subgroup::subgroup_width;
    // Kokkos notes a kernel's attributes in a map with no lock, at its first launch on a device.
    static std::mutex attributes;
    const std::scoped_lock lock(attributes);
    portable::Launcher<Kokkos::HIP, Subgroup>::launch<Kernel, max(wavefronts / 4, 1)>(
        exec, label, teams, kernel);
  }
};

}  // namespace quern::detail::hip
