// A formula computes on values `V`: numbers, or on the host the compiler's SIMD vectors of them.
// Both have the arithmetic operators, comparisons and `?:`, and mix with numbers. All else comes
// from `Math`, which is an `Arithmetic`: a back end, or the SIMD kernels' own.
#pragma once

#include <cstdint>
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

/// Signed integers with the same lanes.
template <class V>
using IntegersOf =
    std::conditional_t<std::is_arithmetic_v<V>,
                       std::conditional_t<sizeof(V) == 4, std::int32_t, std::int64_t>,
                       decltype(V{} < 0)>;

/// A number in every lane.
template <class V>
QUERN_INLINE V spread(ScalarOf<V> number) {
  return number - V{};
}

template <class V>
QUERN_INLINE auto is_nan(V value) {
  return value != value;  // NOLINT(misc-redundant-expression)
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

/// Doubles, rounded to odd at 13 bits. Through float they then reach a 16-bit type as if rounded
/// once.
template <class V>
QUERN_INLINE V rounded_to_odd(V value) {
  constexpr std::int64_t dropped = (std::int64_t{1} << 40) - 1;
  const auto bits = __builtin_bit_cast(IntegersOf<V>, value);
  return __builtin_bit_cast(V, (bits | ((bits & dropped) + dropped)) & ~dropped);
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
