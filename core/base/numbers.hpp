// The type in which data is computed, and the integer arithmetic of tiling.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <quern/dims.hpp>
#include <quern/element_type.hpp>
#include <quern/float16.hpp>

#include "core/base/compiler.hpp"

namespace quern::detail {

template <class T>
using RealOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

constexpr ElementType real_type_of(ElementType data) {
  return data == ElementType::float64 ? data : ElementType::float32;
}

template <class Real>
inline constexpr Real infinity = std::numeric_limits<Real>::infinity();

template <class Real>
inline constexpr Real not_a_number = std::numeric_limits<Real>::quiet_NaN();

template <class Real>
inline constexpr Real lowest_finite = std::numeric_limits<Real>::lowest();

template <class Real>
QUERN_INLINE constexpr bool is_finite(Real x) {
  return x > -infinity<Real> && x < infinity<Real>;
}

/// A softmax applies a positive, moderate scale for free, as a part of its exponent's factor. Any
/// other would reverse the order of the scores, or bring their differences out of float's range.
QUERN_INLINE constexpr bool is_extreme_scale(double scale) {
  return scale < 0x1p-64 || scale > 0x1p64;
}

// These take values, unlike the standard's, so device code may pass them constants.

template <class A, class B>
QUERN_INLINE constexpr std::common_type_t<A, B> min(A a, B b) {
  return b < a ? b : a;
}

template <class A, class B>
QUERN_INLINE constexpr std::common_type_t<A, B> max(A a, B b) {
  return a < b ? b : a;
}

/// `value`, brought into `[0, most]`.
template <class Integer>
QUERN_INLINE constexpr int clamp_to(Integer value, int most) {
  return static_cast<int>(min(max(value, 0), most));
}

/// Whether `index` is from 0 to `count - 1`.
QUERN_INLINE constexpr bool is_below(Index index, Index count) {
  return static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(count);
}

QUERN_INLINE constexpr Index divide_up(Index count, Index size) {
  return (count + size - 1) / size;
}

/// Returns `index % extent` and leaves `index / extent`: one digit of a mixed-radix number.
template <class Position>
QUERN_INLINE constexpr Position divmod(Position& index, std::type_identity_t<Position> extent) {
  const Position whole = index;
  index = whole < extent ? 0 : whole / extent;
  return whole - index * extent;
}

/// Divides numbers below 2^31 by a multiplication and a shift.
class Divisor {
 public:
  /// One of 2^31 or more counts as that.
  explicit Divisor(Index value = 1)
      : value_(static_cast<unsigned>(min(max(value, 1), Index{1} << 31))),
        shift_(31 + static_cast<int>(std::bit_width(value_ - 1))),
        multiplier_(static_cast<unsigned>(divide_up(Index{1} << shift_, value_))) {}

  /// As the free function.
  QUERN_INLINE int divmod(int& index) const {
    const auto whole = static_cast<unsigned>(index);
    index = static_cast<int>(std::uint64_t{whole} * multiplier_ >> shift_);
    return static_cast<int>(whole - index * value_);
  }

 private:
  unsigned value_;
  int shift_;
  unsigned multiplier_;
};

/// A number of threads that is a power of two, so that dividing by it is a shift.
class PowerOfTwo {
 public:
  /// The smallest that is at least `wanted`, but no more than the power of two `most`.
  QUERN_INLINE constexpr PowerOfTwo(Index wanted, int most) {
    while (value() < min(wanted, most)) ++exponent_;
  }

  QUERN_INLINE constexpr int value() const { return 1 << exponent_; }

  QUERN_INLINE friend constexpr int operator/(int n, PowerOfTwo p) { return n >> p.exponent_; }
  QUERN_INLINE friend constexpr int operator%(int n, PowerOfTwo p) { return n & (p.value() - 1); }

 private:
  int exponent_ = 0;
};

}  // namespace quern::detail
