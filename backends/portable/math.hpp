// Scalar arithmetic that hardware may have a faster way to do.
#pragma once

#include <cstdint>
#include <type_traits>

#include <Kokkos_Core.hpp>

#include "core/kernels/numbers.hpp"

namespace quern::detail::portable {

struct Math {
  /// Within 2 ulp. A subnormal result may be flushed to zero.
  template <class Real>
  QUERN_INLINE static Real exp2(Real x) {
    return Kokkos::exp2(x);
  }

  /// The larger one, or `so_far` if `candidate` is NaN. `so_far` is never NaN.
  template <class Real>
  QUERN_INLINE static Real max(Real so_far, Real candidate) {
    return candidate > so_far ? candidate : so_far;
  }

  template <class T>
  QUERN_INLINE static RealOf<T> widen(T x) {
    return x;
  }

  /// Two floats rounded to the 16-bit `T`, to nearest even, as one word.
  template <class T>
  QUERN_INLINE static std::uint32_t narrow_pair(float low, float high) {
    return narrow_bits<T>(low) | (narrow_bits<T>(high) << 16);
  }

 private:
  template <class T>
  QUERN_INLINE static std::uint32_t narrow_bits(float x) {
    if constexpr (std::is_same_v<T, bfloat16>) {  // what the constructor gives, with no branch
      const auto bits = Kokkos::bit_cast<std::uint32_t>(x);
      const bool is_nan = static_cast<std::int32_t>(bits & 0x7fffffff) > 0x7f800000;
      return is_nan ? T::nan_bits : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    } else {
      return T(x).bits();
    }
  }
};

}  // namespace quern::detail::portable
