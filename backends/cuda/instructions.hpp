// The matrix instructions behind the atom. Each involves the whole warp.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cuda/memory.hpp"

namespace quern::detail::cuda {

struct MatrixInstructions {
  /// Four 8 x 8 blocks of 16-bit elements. Lane `8 * b + i` gives line `i` of block `b`.
  template <bool Transposed>
  __device__ __forceinline__ static void ldmatrix(std::uint32_t (&r)[4], const void* line) {
    if constexpr (Transposed) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                   : "r"(shared_address(line)));
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                   : "r"(shared_address(line)));
    }
  }

  /// mma.sync.m16n8k16. The sum's four registers are the pairs `upper` and `lower`.
  template <class T>
  __device__ __forceinline__ static void mma(float* upper, float* lower, const std::uint32_t* a,
                                             const std::uint32_t* b) {
#define QUERN_MMA(type)                                                      \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if constexpr (std::is_same_v<T, float16>) {
      QUERN_MMA("f16");
    } else {
      QUERN_MMA("bf16");
    }
#undef QUERN_MMA
  }

  /// Adds half a unit of TF32, so that dropping the low 13 bits rounds. A sum that is itself
  /// rounded toward zero stays finite. If it `KeepsTiny` numbers, those below 2^-125 get all but a
  /// whole unit, so that only zero rounds to zero.
  template <bool KeepsTiny>
  __device__ __forceinline__ static float nudge_to_tf32(float x) {
    float power = __uint_as_float(__float_as_uint(x) & 0xff800000);
    if constexpr (KeepsTiny) {
      constexpr float least = 0x1.fffp-126F;
#if __CUDA_ARCH__ >= 860
      asm("max.xorsign.abs.f32 %0, %0, %1;" : "+f"(power) : "f"(least));
#else
      power = ::copysignf(::fmaxf(::fabsf(power), least), x);
#endif
    }
    return __fmaf_rz(power, 0x1p-11F, x);
  }

  /// `x`, or some finite number if it is not one.
  __device__ __forceinline__ static float made_finite(float x) {
    constexpr float largest = -lowest_finite<float>;
#if __CUDA_ARCH__ >= 860
    asm("min.xorsign.abs.f32 %0, %0, %1;" : "+f"(x) : "f"(largest));
    return x;
#else
    return ::fminf(::fmaxf(x, -largest), largest);
#endif
  }

  /// The product of TF32 operands, whose low 13 bits do not count.
  __device__ __forceinline__ static void mma_m16n8k8(float* upper, float* lower, const float* a,
                                                     const float* b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
        : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
          "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
  }

  /// Before Hopper, that is four mma.sync.m8n8k4 on the same registers.
  __device__ __forceinline__ static void mma_m16n8k8(double* upper, double* lower, const double* a,
                                                     const double* b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
    QUERN_UNROLL
    for (int n = 0; n < 4; ++n) {
      double* const pair = n % 2 == 0 ? upper : lower;
      asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
          : "+d"(pair[0]), "+d"(pair[1])
          : "d"(a[n]), "d"(b[n / 2]));
    }
#endif
  }
};

}  // namespace quern::detail::cuda
