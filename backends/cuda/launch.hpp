// Launches a team kernel by hand, on the instance's stream and with the events that Kokkos Tools
// expect. docs/architecture.md gives the measurements against Kokkos' own launch.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <type_traits>

#include <Kokkos_Core.hpp>

#include "backends/gpu_runtime.hpp"
#include "backends/portable/launch.hpp"

namespace quern::detail::cuda {

/// The part of a Kokkos team handle that `portable::Team` uses.
struct ThreadBlock {
  __device__ int league_rank() const { return static_cast<int>(blockIdx.x); }
  __device__ int team_rank() const { return static_cast<int>(threadIdx.x); }
  __device__ void team_barrier() const { __syncthreads(); }
};

template <class Kernel>
__global__ __launch_bounds__(Kernel::threads, Kernel::resident_teams) void run_teams(
    const Index first_rank, const __grid_constant__ Kernel kernel) {
  extern __shared__ __align__(128) char shared_bytes[];
  const ThreadBlock block;
  kernel(portable::Team<ThreadBlock, Kernel::threads>(block, first_rank),
         *reinterpret_cast<typename Kernel::Scratch*>(shared_bytes));
}

struct Launcher {
  static int processors(const Kokkos::Cuda& exec) {
    return properties_of(exec).multiProcessorCount;
  }

  template <class Kernel>
  static void launch(const Kokkos::Cuda& exec, const std::string& label, Index teams,
                     Kernel kernel) {
    using Scratch = typename Kernel::Scratch;
    constexpr int scratch_bytes = std::is_empty_v<Scratch> ? 0 : sizeof(Scratch);
    static_assert(scratch_bytes <= 99 * 1024, "every GPU from Ampere on must have room for it");
    const auto* function = reinterpret_cast<const void*>(&run_teams<Kernel>);
    check_gpu(cudaSetDevice(exec.cuda_device()), label.c_str());

    if constexpr (scratch_bytes > 48 * 1024) {  // each device must first be asked for that much
      static std::atomic<std::uint64_t> asked = 0;
      const std::uint64_t device = exec.cuda_device() < 64 ? 1ULL << exec.cuda_device() : 0;
      if ((asked & device) == 0) {
        constexpr auto attribute = cudaFuncAttributeMaxDynamicSharedMemorySize;
        check_gpu(cudaFuncSetAttribute(function, attribute, scratch_bytes), label.c_str());
        asked |= device;
      }
    }

    portable::for_each_grid<Kernel>(teams, [&](Index first_rank, int count) {
      std::uint64_t event = 0;
      Kokkos::Tools::beginParallelFor(label, Kokkos::Tools::Experimental::device_id(exec), &event);
      void* arguments[] = {&first_rank, &kernel};
      const cudaError_t status = cudaLaunchKernel(function, count, Kernel::threads, arguments,
                                                  scratch_bytes, stream_of(exec));
      Kokkos::Tools::endParallelFor(event);
      check_gpu(status, label.c_str());
    });
  }
};

}  // namespace quern::detail::cuda
