// The Hopper tier: 16-bit attention, and matmul in all types but double, by wgmma and the copy
// engine (TMA). Its kernels are compiled apart from the others, for sm_90a, which no other
// architecture can run.
#pragma once

#include <Kokkos_Core.hpp>

#include "backends/cuda/backend.hpp"
#include "backends/cuda/hopper/attention/plan.hpp"
#include "backends/cuda/hopper/matmul/plan.hpp"
#include "core/runtime/tier.hpp"

namespace quern::detail {

template <class V>
struct QueryStatistics;

template <>
struct TierOf<cuda::Backend> {
  template <class T>
  static constexpr bool multiplies = sizeof(T) <= 4;
  template <class T>
  static constexpr bool attends = sizeof(T) == 2;

  static bool runs_on(const Kokkos::Cuda& exec) {
    return attribute_of(device_of(exec), cudaDevAttrComputeCapabilityMajor) == 9 &&
           attribute_of(device_of(exec), cudaDevAttrComputeCapabilityMinor) == 0;
  }

  static constexpr auto plan_matmul = hopper::plan_matmul;
  static constexpr auto plan_attention = hopper::plan_attention;
  static constexpr auto takes_gradients = hopper::takes_gradients;

  template <class T>
  static void enqueue(const Kokkos::Cuda& exec, const Label& label, const MatmulChoice& choice,
                      const MatmulProblem& problem);
  template <class T>
  static void enqueue(const Kokkos::Cuda& exec, const Label& label,
                      const AttentionProblem& problem);
  template <class T>
  static void enqueue(const Kokkos::Cuda& exec, const AttentionBackwardProblem& problem,
                      const QueryStatistics<float>* statistics);
};

}  // namespace quern::detail
