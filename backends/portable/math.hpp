// Scalar arithmetic that hardware may have a faster way to do.
#pragma once

#include <cstdint>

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
    return T(low).bits() | (std::uint32_t{T(high).bits()} << 16);
  }
};

}  // namespace quern::detail::portable
