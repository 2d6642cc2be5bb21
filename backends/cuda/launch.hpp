// Kokkos 4.7 gives a team at most 48 KiB of scratch. A kernel that needs more is launched by hand,
// on the instance's stream and with the same events for Kokkos Tools.
#pragma once

#include <atomic>
#include <cstdint>
#include <stdexcept>
#include <string>

#include <Kokkos_Core.hpp>

#include "backends/portable/launch.hpp"

namespace quern::detail::cuda {

/// The part of a Kokkos team handle that `portable::Team` uses.
struct ThreadBlock {
  __device__ int league_rank() const { return static_cast<int>(blockIdx.x); }
  __device__ int team_rank() const { return static_cast<int>(threadIdx.x); }
  __device__ void team_barrier() const { __syncthreads(); }
};

template <class Kernel>
__global__ __launch_bounds__(Kernel::threads,
                             Kernel::resident_teams) void run_blocks(const Kernel kernel,
                                                                     const Index first_rank) {
  extern __shared__ __align__(128) char shared_bytes[];
  const ThreadBlock block;
  kernel(portable::Team<ThreadBlock, Kernel::threads>(block, first_rank),
         *reinterpret_cast<typename Kernel::Scratch*>(shared_bytes));
}

struct Launcher {
  static int processors(const Kokkos::Cuda& exec) {
    return exec.cuda_device_prop().multiProcessorCount;
  }

  template <class Kernel>
  static void launch(const Kokkos::Cuda& exec, const std::string& label, Index teams,
                     const Kernel& kernel) {
    constexpr std::size_t kokkos_own_scratch = 8 * (Kernel::threads + 2) + 256;
    if constexpr (sizeof(typename Kernel::Scratch) + kokkos_own_scratch <= 48 * 1024) {
      portable::Launcher<Kokkos::Cuda>::launch(exec, label, teams, kernel);
    } else {
      launch_by_hand(exec, label, teams, kernel);
    }
  }

 private:
  static void check(cudaError_t status, const std::string& label) {
    if (status != cudaSuccess) throw std::runtime_error(label + ": " + cudaGetErrorString(status));
  }

  template <class Kernel>
  static void launch_by_hand(const Kokkos::Cuda& exec, const std::string& label, Index teams,
                             Kernel kernel) {
    constexpr int scratch_bytes = sizeof(typename Kernel::Scratch);
    static_assert(scratch_bytes <= 99 * 1024, "every GPU from Ampere on must have room for it");
    const auto* function = reinterpret_cast<const void*>(&run_blocks<Kernel>);

    check(cudaSetDevice(exec.cuda_device()), label);
    static std::atomic<std::uint64_t> prepared_devices = 0;
    const std::uint64_t device = exec.cuda_device() < 64 ? 1ULL << exec.cuda_device() : 0;
    if ((prepared_devices & device) == 0) {
      check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 scratch_bytes),
            label);
      prepared_devices |= device;
    }

    portable::for_each_grid<Kernel>(teams, [&](Index first_rank, int count) {
      std::uint64_t event = 0;
      Kokkos::Tools::beginParallelFor(label, Kokkos::Tools::Experimental::device_id(exec), &event);
      void* arguments[] = {&kernel, &first_rank};
      const cudaError_t status = cudaLaunchKernel(function, count, Kernel::threads, arguments,
                                                  scratch_bytes, exec.cuda_stream());
      Kokkos::Tools::endParallelFor(event);
      check(status, label);
    });
  }
};

}  // namespace quern::detail::cuda
