// Launches a team kernel by hand, on the instance's stream and with the events that Kokkos Tools
// expect. docs/architecture.md gives the measurements against Kokkos' own launch.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#include <Kokkos_Core.hpp>

#include "backends/cuda/early_reads.hpp"
#include "backends/cuda/subgroup.hpp"
#include "backends/gpu_allocator.hpp"
#include "backends/portable/launch.hpp"

namespace quern::detail::cuda {

/// The part of a Kokkos team handle that `portable::Team` uses.
struct ThreadBlock {
  __device__ int league_rank() const { return static_cast<int>(blockIdx.x); }
  __device__ int team_rank() const { return static_cast<int>(threadIdx.x); }
  __device__ void team_barrier() const { __syncthreads(); }

  /// From Hopper on, the teams are placed on the device while the previous kernel ends. This waits
  /// until it has, and then lets the next kernel do the same.
  __device__ void await_inputs() const {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
  }
};

template <class Kernel>
__global__ __launch_bounds__(Kernel::threads, Kernel::resident_teams) void run_teams(
    const Index first_rank, const __grid_constant__ EarlyReads early_reads,
    const __grid_constant__ Kernel kernel) {
  extern __shared__ __align__(1024) char shared_bytes[];
  const ThreadBlock block;
  early_reads.start();
  if constexpr (!portable::StartsEarly<Kernel>) block.await_inputs();
  kernel(portable::Team<Subgroup, ThreadBlock, Kernel::threads>(block, first_rank),
         *reinterpret_cast<typename Kernel::Scratch*>(shared_bytes));
}

/// Stands for any kernel when the runtime is asked what a device can do.
struct Probe {
  static constexpr int threads = 1024;
  static constexpr int resident_teams = 1;
  struct Scratch {};

  template <class Team>
  __device__ void operator()(const Team& /*team*/, Scratch& /*scratch*/) const {}
};

struct Launcher {
  static constexpr bool runs_on_host = false;

  static int processors(const Kokkos::Cuda& exec) {
    return attribute_of(device_of(exec), cudaDevAttrMultiProcessorCount);
  }

  /// Two teams with this much fit one multiprocessor.
  static Index most_scratch(const Kokkos::Cuda& exec) {
    return attribute_of(device_of(exec), cudaDevAttrMaxSharedMemoryPerMultiprocessor) / 2 -
           attribute_of(device_of(exec), cudaDevAttrReservedSharedMemoryPerBlock);
  }

  static Index largest_scratch(const Kokkos::Cuda& exec) {
    return attribute_of(device_of(exec), cudaDevAttrMaxSharedMemoryPerBlockOptin);
  }

  static GpuAllocator allocator_of(const Kokkos::Cuda& exec) { return GpuAllocator(exec); }

  static int largest_cluster(const Kokkos::Cuda& exec) {
    static Answers answers;
    return once_per_device(answers, exec, [&] {
      if (prepare<Probe>(exec) < hopper) return 1;
      cudaLaunchConfig_t config{};
      config.blockDim = Probe::threads;
      config.dynamicSmemBytes = most_scratch(exec);
      int most = 1;
      check_gpu(cudaOccupancyMaxPotentialClusterSize(&most, function_of<Probe>(), &config));
      return PowerOfTwo(most / 2 + 1, most).value();
    });
  }

  /// For each size up to 8, how many clusters run at a time if each team takes a whole
  /// multiprocessor. Those come in groups of uneven size, which a cluster cannot straddle.
  static std::array<int, 9> resident_clusters(const Kokkos::Cuda& exec) {
    static std::array<Answers, 9> answers;
    std::array<int, 9> counts{0, processors(exec)};
    for (unsigned size = 2; size < counts.size(); ++size) {
      counts[size] = once_per_device(answers[size], exec, [&] {
        prepare<Probe>(exec);
        cudaLaunchAttribute cluster{};
        cluster.id = cudaLaunchAttributeClusterDimension;
        cluster.val.clusterDim = {size, 1, 1};
        cudaLaunchConfig_t config{};
        config.gridDim = size;
        config.blockDim = Probe::threads;
        config.dynamicSmemBytes = largest_scratch(exec);
        config.attrs = &cluster;
        config.numAttrs = 1;
        int count = 0;
        check_gpu(cudaOccupancyMaxActiveClusters(&count, function_of<Probe>(), &config));
        return count;
      });
    }
    return counts;
  }

  template <class Kernel>
  static void launch(const Kokkos::Cuda& exec, const std::string& label, Index teams,
                     Kernel kernel) {
    check_gpu(cudaSetDevice(exec.cuda_device()), label.c_str());
    const TeamShape shape = shape_of(kernel);

    std::array<cudaLaunchAttribute, 2> attributes{};
    attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[0].val.programmaticStreamSerializationAllowed = 1;
    attributes[1].id = cudaLaunchAttributeClusterDimension;
    attributes[1].val.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
    cudaLaunchConfig_t config{};
    config.blockDim = shape.threads;
    config.dynamicSmemBytes = shape.scratch_bytes;
    config.stream = stream_of(exec);
    config.attrs = attributes.data();
    config.numAttrs = prepare<Kernel>(exec) < hopper ? 0 : shape.cluster > 1 ? 2 : 1;

    portable::for_each_grid<Kernel>(teams, [&](Index first_rank, int count) {
      std::uint64_t event = 0;
      Kokkos::Tools::beginParallelFor(label, Kokkos::Tools::Experimental::device_id(exec), &event);
      config.gridDim = count;
      EarlyReads early_reads;
      if constexpr (requires { kernel.inputs(); }) {
        if (first_rank == 0) early_reads = {kernel.inputs(), min(count, processors(exec))};
      }
      void* arguments[] = {&first_rank, &early_reads, &kernel};
      const cudaError_t status = cudaLaunchKernelExC(&config, function_of<Kernel>(), arguments);
      Kokkos::Tools::endParallelFor(event);
      check_gpu(status, label.c_str());
    });
  }

 private:
  static constexpr int hopper = 90;

  /// For each device, zero until it is known.
  using Answers = std::array<std::atomic<int>, 64>;

  template <class Ask>
  static int once_per_device(Answers& answers, const Kokkos::Cuda& exec, const Ask& ask) {
    const auto device = static_cast<std::size_t>(exec.cuda_device());
    if (device < answers.size() && answers[device] != 0) return answers[device];
    check_gpu(cudaSetDevice(exec.cuda_device()));
    const int answer = ask();
    if (device < answers.size()) answers[device] = answer;
    return answer;
  }

  /// Each source file has its own copy of a kernel. This names one of them for the whole program,
  /// so that what was asked for it holds.
  template <class Kernel>
  static const void* function_of() {
    static std::atomic function = &run_teams<Kernel>;
    return reinterpret_cast<const void*>(function.load(std::memory_order_relaxed));
  }

  /// Asks the device, once, to let the kernel have all its scratch and its largest clusters.
  /// Returns the architecture of the kernel's code, which may be older than the device.
  template <class Kernel>
  static int prepare(const Kokkos::Cuda& exec) {
    static Answers answers;
    return once_per_device(answers, exec, [&] {
      const auto allow = [&](cudaFuncAttribute what, std::size_t value) {
        check_gpu(cudaFuncSetAttribute(function_of<Kernel>(), what, static_cast<int>(value)));
      };
      cudaFuncAttributes code{};
      check_gpu(cudaFuncGetAttributes(&code, function_of<Kernel>()));
      allow(cudaFuncAttributeMaxDynamicSharedMemorySize,
            largest_scratch(exec) - code.sharedSizeBytes);
      if (code.ptxVersion >= hopper) allow(cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
      return code.ptxVersion;
    });
  }
};

}  // namespace quern::detail::cuda
