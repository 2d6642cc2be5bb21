// A subgroup is a warp.
#pragma once

#include <cstdint>

namespace quern::detail::cuda {

struct Subgroup {
  static constexpr int subgroup_width = 32;
  static constexpr unsigned all_lanes = ~0U;

  template <class Real>
  __device__ __forceinline__ static Real shuffle(Real value, int lane) {
    return __shfl_sync(all_lanes, value, lane);
  }

  template <class Real>
  __device__ __forceinline__ static Real shuffle_xor(Real value, int mask) {
    return __shfl_xor_sync(all_lanes, value, mask);
  }

  __device__ __forceinline__ static bool any(bool holds) {
    return __any_sync(all_lanes, holds) != 0;
  }

  __device__ __forceinline__ static std::uint64_t ballot(bool holds) {
    return __ballot_sync(all_lanes, holds);
  }

  __device__ __forceinline__ static void subgroup_barrier() { __syncwarp(); }

  __device__ __forceinline__ static int afresh(int value) {
    asm volatile("" : "+r"(value));
    return value;
  }
};

}  // namespace quern::detail::cuda
