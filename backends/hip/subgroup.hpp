// A subgroup is a wavefront: 64 lanes on CDNA, 32 on RDNA.
#pragma once

#include <cstdint>

#include <Kokkos_Core.hpp>

namespace quern::detail::hip {

struct Subgroup {
  static constexpr int subgroup_width = Kokkos::Impl::HIPTraits::WarpSize;

  template <class Real>
  __device__ __forceinline__ static Real shuffle(Real value, int lane) {
    return __shfl(value, lane, subgroup_width);
  }

  template <class Real>
  __device__ __forceinline__ static Real shuffle_xor(Real value, int mask) {
    return __shfl_xor(value, mask, subgroup_width);
  }

  __device__ __forceinline__ static bool any(bool holds) { return __any(holds) != 0; }
  __device__ __forceinline__ static std::uint64_t ballot(bool holds) { return __ballot(holds); }

  __device__ __forceinline__ static void subgroup_barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
  }

  __device__ __forceinline__ static int afresh(int value) {
#ifdef __HIP_DEVICE_COMPILE__  // the host's pass knows no vector registers
    asm volatile("" : "+v"(value));
#endif
    return value;
  }
};

}  // namespace quern::detail::hip
