// A formula computes on values `V`: numbers, or on the host the compiler's SIMD vectors of them.
// Both have the arithmetic operators, comparisons and `?:`, and mix with numbers. All else comes
// from `Math`, which is an `Arithmetic`: a back end, or the SIMD kernels' own.
#pragma once

#include <type_traits>
#include <utility>

#include "core/base/numbers.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

template <class V>
struct ScalarType {
  using Type = V;
};
template <class V>
requires(!std::is_arithmetic_v<V>) struct ScalarType<V> {
  using Type = std::remove_cvref_t<decltype(std::declval<V&>()[0])>;
};

/// `float` or `double`.
template <class V>
using ScalarOf = typename ScalarType<V>::Type;

/// A number in every lane.
template <class V>
QUERN_INLINE V spread(ScalarOf<V> number) {
  return number - V{};
}

// These two keep a NaN in `value`.

template <class V, class Limit>
QUERN_INLINE V at_least(V value, Limit limit) {
  return value < limit ? limit : value;
}
template <class V, class Limit>
QUERN_INLINE V at_most(V value, Limit limit) {
  return limit < value ? limit : value;
}

/// By Horner's rule. The coefficients begin with that of the highest power.
template <class Math, class V, class... Lower>
QUERN_INLINE V polynomial(V x, ScalarOf<V> highest, Lower... lower) {
  V sum = spread<V>(highest);
  ((sum = Math::multiply_add(sum, x, spread<V>(lower))), ...);
  return sum;
}

/// The logarithm of `1 + value`, corrected for the rounding of that sum.
template <class Math, class V>
QUERN_INLINE V log1p(V value) {
  const V sum = 1 + value;
  return Math::log(sum) + (value - (sum - 1)) * Math::reciprocal(sum);
}

/// Two sums that are taken in one pass.
template <class V>
struct TwoSums {
  QUERN_INLINE TwoSums operator+(const TwoSums& other) const { return {a + other.a, b + other.b}; }

  V a;
  V b;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
