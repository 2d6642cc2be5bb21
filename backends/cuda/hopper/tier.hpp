// The Hopper tier: 16-bit matmul and attention, and TF32 matmul, by wgmma and the copy engine. Its
// kernels are compiled apart from the others, for sm_90a, which no other architecture can run.
#pragma once

#include <Kokkos_Core.hpp>

#include "backends/gpu_runtime.hpp"
#include "core/ops/attention/problem.hpp"
#include "core/ops/matmul/choice.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail::hopper {

struct Warpgroups {
  static bool run_on(const Kokkos::Cuda& exec) {
    return attribute_of(device_of(exec), cudaDevAttrComputeCapabilityMajor) == 9 &&
           attribute_of(device_of(exec), cudaDevAttrComputeCapabilityMinor) == 0;
  }

  static void enqueue(const Kokkos::Cuda& exec, const Label& label, MatmulSchedule schedule,
                      const MatmulProblem& problem);
  static void enqueue(const Kokkos::Cuda& exec, const Label& label,
                      const AttentionProblem& problem);
};

}  // namespace quern::detail::hopper
