#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/portable/math.hpp"

namespace quern::detail::cuda {

struct Math : portable::Math {
  using portable::Math::exp2;
  using portable::Math::max;
  using portable::Math::multiply_add;
  using portable::Math::quotient;
  using portable::Math::reciprocal;

  __device__ __forceinline__ static float exp2(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
  }

  __device__ __forceinline__ static float reciprocal(float x) {
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
  }

  /// With no branch, unlike a division, so that several can be under way at once.
  __device__ __forceinline__ static double reciprocal(double x) {
    double rough;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(rough) : "d"(x));
    const double error = fma(-x, rough, 1.0);
    const double refined = fma(rough, fma(error, error, error), rough);
    return fabs(error) < 1 ? refined : rough;
  }

  /// One step of Newton's, without the checks of a full division.
  __device__ __forceinline__ static float quotient(float sum, float count) {
    const float inverse = reciprocal(count);
    const float rough = sum * inverse;
    return fmaf(fmaf(-rough, count, sum), inverse, rough);
  }

  __device__ __forceinline__ static float multiply_add(float a, float b, float c) {
    return ::fmaf(a, b, c);
  }

  __device__ __forceinline__ static float max(float a, float b) { return ::fmaxf(a, b); }

  template <class T>
  __device__ __forceinline__ static RealOf<T> widen(T x) {
    if constexpr (std::is_same_v<T, float16>) {
      float result;
      asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits()));
      return result;
    } else {
      return x;
    }
  }

  template <class T>
  __device__ __forceinline__ static std::uint32_t narrow_pair(float low, float high) {
    std::uint32_t pair;
    if constexpr (std::is_same_v<T, float16>) {
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    } else {
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    }
    return pair;
  }
};

}  // namespace quern::detail::cuda
