// The matrix instructions behind the atom, on CDNA 2 and later. Each involves the whole wavefront.
#pragma once

#include <type_traits>

#include <Kokkos_Core.hpp>

#include "core/base/pack.hpp"

namespace quern::detail::hip {

struct MatrixInstructions {
#if defined(KOKKOS_ARCH_AMD_GFX90A) || defined(KOKKOS_ARCH_AMD_GFX942) || \
    defined(KOKKOS_ARCH_AMD_GFX942_APU) || defined(KOKKOS_ARCH_AMD_GFX950)
  static constexpr bool has_mfma = true;
#else
  static constexpr bool has_mfma = false;
#endif

  /// Whether the 16-bit instructions read a subnormal as zero.
#ifdef KOKKOS_ARCH_AMD_GFX90A
  static constexpr bool mfma_flushes_subnormals = true;
#else
  static constexpr bool mfma_flushes_subnormals = false;
#endif

  /// The compiler moves no instruction across this.
  __device__ __forceinline__ static void keep_order() { __builtin_amdgcn_sched_barrier(0); }

  /// `d += a b` by v_mfma 16 x 16 x `4 * Width`: a `Width` of 4 for 16-bit types, and else of 1.
  template <class T, int Width>
  __device__ __forceinline__ static void mfma(RealOf<T> (&d)[4], const Pack<T, Width>& a,
                                              const Pack<T, Width>& b) {
    using Sums = RealOf<T> __attribute__((ext_vector_type(4)));
    Sums sums = {d[0], d[1], d[2], d[3]};
    if constexpr (std::is_same_v<T, float16>) {
      using Halves = _Float16 __attribute__((ext_vector_type(4)));
      sums = __builtin_amdgcn_mfma_f32_16x16x16f16(__builtin_bit_cast(Halves, a),
                                                   __builtin_bit_cast(Halves, b), sums, 0, 0, 0);
    } else if constexpr (std::is_same_v<T, bfloat16>) {
      using Shorts = short __attribute__((ext_vector_type(4)));
      sums = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(
          __builtin_bit_cast(Shorts, a), __builtin_bit_cast(Shorts, b), sums, 0, 0, 0);
    } else if constexpr (std::is_same_v<T, float>) {
      sums = __builtin_amdgcn_mfma_f32_16x16x4f32(a[0], b[0], sums, 0, 0, 0);
    } else {
      sums = __builtin_amdgcn_mfma_f64_16x16x4f64(a[0], b[0], sums, 0, 0, 0);
    }
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i) d[i] = sums[i];
  }
};

}  // namespace quern::detail::hip
