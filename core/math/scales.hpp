// A scale is a power of two by which values are brought near 1, so that their squares neither
// overflow nor underflow. It and its inverse are normal numbers, and multiplying by it is exact.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/math/values.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

template <class V>
class Scales {
  using Real = ScalarOf<V>;
  using Word = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;
  /// A comparison of vectors gives integers of their size.
  using Bits = std::conditional_t<std::is_same_v<V, Real>, Word, decltype(V{} < 0)>;
  static constexpr int fraction_bits = std::numeric_limits<Real>::digits - 1;
  static constexpr Word bias = std::numeric_limits<Real>::max_exponent - 1;

 public:
  static constexpr Real smallest = std::numeric_limits<Real>::min();
  static constexpr Real largest = 1 / smallest;

  /// The scale that brings `magnitude` into [1, 2), or the nearest there is.
  QUERN_INLINE static V of(V magnitude) {
    return inverse(at_most(at_least(magnitude, smallest), largest));
  }

  /// Only the exponent of `scale` counts.
  QUERN_INLINE static V inverse(V scale) {
    Bits bits;
    memcpy(&bits, &scale, sizeof bits);
    bits = (2 * bias - (bits >> fraction_bits)) << fraction_bits;
    memcpy(&scale, &bits, sizeof bits);
    return scale;
  }

  /// `(a + b) * scale`, where either the sum or the scaled terms might overflow.
  QUERN_INLINE static V sum(V a, V b, V scale) {
    return scale < 1 ? a * scale + b * scale : (a + b) * scale;
  }
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
