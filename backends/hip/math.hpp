#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/portable/math.hpp"

namespace quern::detail::hip {

struct Math : portable::Math {
  using portable::Math::exp2;

  __device__ __forceinline__ static float exp2(float x) { return __builtin_amdgcn_exp2f(x); }

  __device__ __forceinline__ static double max(double a, double b) { return ::fmax(a, b); }
  __device__ __forceinline__ static float max(float a, float b) { return ::fmaxf(a, b); }

  template <class T>
  __device__ __forceinline__ static RealOf<T> widen(T x) {
    if constexpr (std::is_same_v<T, float16>) {
      return __builtin_bit_cast(_Float16, x.bits());
    } else {
      return x;
    }
  }

  template <class T>
  __device__ __forceinline__ static std::uint32_t narrow_pair(float low, float high) {
    if constexpr (std::is_same_v<T, float16>) {
      const _Float16 pair[] = {static_cast<_Float16>(low), static_cast<_Float16>(high)};
      return __builtin_bit_cast(std::uint32_t, pair);
    } else {
      return portable::Math::narrow_pair<T>(low, high);
    }
  }
};

}  // namespace quern::detail::hip
