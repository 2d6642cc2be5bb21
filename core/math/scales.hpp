// A scale is a power of two by which values are brought near 1, so that their squares neither
// overflow nor underflow. It and its inverse are normal numbers, and multiplying by it is exact.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/base/numbers.hpp"

namespace quern::detail {

template <class Real>
class Scales {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;
  static constexpr int fraction_bits = std::numeric_limits<Real>::digits - 1;
  static constexpr Bits bias = std::numeric_limits<Real>::max_exponent - 1;

 public:
  static constexpr Real smallest = std::numeric_limits<Real>::min();
  static constexpr Real largest = 1 / smallest;

  /// The scale that brings `magnitude` into [1, 2), or the nearest there is.
  QUERN_INLINE static Real of(Real magnitude) {
    return inverse(min(max(magnitude, smallest), largest));
  }

  /// Only the exponent of `scale` counts.
  QUERN_INLINE static Real inverse(Real scale) {
    Bits bits;
    memcpy(&bits, &scale, sizeof bits);
    bits = (2 * bias - (bits >> fraction_bits)) << fraction_bits;
    memcpy(&scale, &bits, sizeof bits);
    return scale;
  }

  /// `(a + b) * scale`, where either the sum or the scaled terms might overflow.
  QUERN_INLINE static Real sum(Real a, Real b, Real scale) {
    return scale < 1 ? a * scale + b * scale : (a + b) * scale;
  }
};

}  // namespace quern::detail
