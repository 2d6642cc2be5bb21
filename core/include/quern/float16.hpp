// quern::float16 and quern::bfloat16: two bytes in every build, usable on the host and in kernels.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include <quern/detail/kokkos_basics.hpp>

namespace quern {

/// A 16-bit binary floating-point number. It converts to `float` exactly, so arithmetic on it
/// happens in `float`; storing the result rounds once, to nearest even.
template <int ExponentBits>
class TwoByteFloat {
 public:
  static constexpr int fraction_bits = 15 - ExponentBits;
  static constexpr int exponent_bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr int sign_bit = 0x8000;
  static constexpr int infinity_bits = ((1 << ExponentBits) - 1) << fraction_bits;
  static constexpr int nan_bits = infinity_bits | (1 << (fraction_bits - 1));

  TwoByteFloat() = default;

  KOKKOS_INLINE_FUNCTION constexpr TwoByteFloat(float value) : bits_(round(value)) {}

  template <class Number>
  requires std::is_arithmetic_v<Number> KOKKOS_INLINE_FUNCTION constexpr TwoByteFloat(Number value)
      : bits_(round(static_cast<double>(value))) {}

  template <int OtherBits>
  KOKKOS_INLINE_FUNCTION constexpr explicit TwoByteFloat(TwoByteFloat<OtherBits> other)
      : TwoByteFloat(static_cast<float>(other)) {}

  KOKKOS_INLINE_FUNCTION static constexpr TwoByteFloat from_bits(std::uint32_t bits) {
    TwoByteFloat result{};
    result.bits_ = static_cast<std::uint16_t>(bits);
    return result;
  }

  KOKKOS_INLINE_FUNCTION constexpr std::uint16_t bits() const { return bits_; }

  KOKKOS_INLINE_FUNCTION constexpr operator float() const {
    if constexpr (ExponentBits == 8) {
      return __builtin_bit_cast(float, std::uint32_t{bits_} << 16);
    } else {
      constexpr float smallest = 1.0F / (1 << (exponent_bias + fraction_bits - 1));
      const std::uint32_t magnitude = bits_ & ~sign_bit;
      const std::uint32_t rebias =
          magnitude >= infinity_bits ? 255 - (2 * exponent_bias + 1) : 127 - exponent_bias;
      const std::uint32_t widened = (magnitude << (23 - fraction_bits)) + (rebias << 23);
      const float value = magnitude < (1 << fraction_bits)
                              ? static_cast<float>(magnitude) * smallest
                              : __builtin_bit_cast(float, widened);
      return (bits_ & sign_bit) != 0 ? -value : value;
    }
  }

  KOKKOS_INLINE_FUNCTION constexpr TwoByteFloat operator-() const {
    return from_bits(bits_ ^ sign_bit);
  }
  KOKKOS_INLINE_FUNCTION constexpr TwoByteFloat& operator+=(float x) { return *this = *this + x; }
  KOKKOS_INLINE_FUNCTION constexpr TwoByteFloat& operator-=(float x) { return *this = *this - x; }
  KOKKOS_INLINE_FUNCTION constexpr TwoByteFloat& operator*=(float x) { return *this = *this * x; }
  KOKKOS_INLINE_FUNCTION constexpr TwoByteFloat& operator/=(float x) { return *this = *this / x; }

 private:
  template <class Wide>
  KOKKOS_INLINE_FUNCTION static constexpr std::uint16_t round(Wide value) {
    using Bits = std::conditional_t<sizeof(Wide) == 4, std::uint32_t, std::uint64_t>;
    constexpr int wide_fraction = std::numeric_limits<Wide>::digits - 1;
    constexpr int wide_bias = std::numeric_limits<Wide>::max_exponent - 1;
    constexpr Bits leading_one = Bits{1} << wide_fraction;

    const auto bits = __builtin_bit_cast(Bits, value);
    const auto sign = static_cast<std::uint16_t>((bits >> (8 * sizeof(Wide) - 16)) & sign_bit);
    const Bits magnitude = bits & (~Bits{0} >> 1);
    const int exponent = static_cast<int>(magnitude >> wide_fraction) - wide_bias + exponent_bias;
    if (magnitude > (2 * wide_bias + 1) * leading_one) return sign | nan_bits;
    if (exponent > 2 * exponent_bias) return sign | infinity_bits;

    Bits scaled = magnitude - (wide_bias - exponent_bias) * leading_one;
    int dropped = wide_fraction - fraction_bits;
    if (exponent < 1 && wide_bias != exponent_bias) {  // subnormal here, but not in `Wide`
      scaled = (magnitude & (leading_one - 1)) | leading_one;
      dropped += 1 - exponent;
      if (dropped > wide_fraction + 1) return sign;
    }
    // A carry out of the fraction raises the exponent, up to infinity, as it should.
    const Bits just_under_half = (Bits{1} << (dropped - 1)) - 1;
    const Bits odd = (scaled >> dropped) & 1;
    return sign | static_cast<std::uint16_t>((scaled + just_under_half + odd) >> dropped);
  }

  std::uint16_t bits_;
};

using float16 = TwoByteFloat<5>;   ///< IEEE 754 binary16.
using bfloat16 = TwoByteFloat<8>;  ///< The upper half of a `float`.

}  // namespace quern

template <int ExponentBits>
class std::numeric_limits<quern::TwoByteFloat<ExponentBits>> : public std::numeric_limits<float> {
  using T = quern::TwoByteFloat<ExponentBits>;

  KOKKOS_INLINE_FUNCTION static constexpr T power_of_two(int exponent) {
    return T::from_bits((T::exponent_bias + exponent) << T::fraction_bits);
  }

 public:
  // NOLINTBEGIN(readability-identifier-naming): the standard's names
  static constexpr bool is_iec559 = ExponentBits == 5;
  static constexpr int digits = T::fraction_bits + 1;
  static constexpr int digits10 = T::fraction_bits * 301 / 1000;
  static constexpr int max_digits10 = digits * 301 / 1000 + 2;
  static constexpr int min_exponent = 2 - T::exponent_bias;
  static constexpr int max_exponent = T::exponent_bias + 1;
  static constexpr int min_exponent10 = (min_exponent - 1) * 301 / 1000;
  static constexpr int max_exponent10 = max_exponent * 301 / 1000;

  KOKKOS_INLINE_FUNCTION static constexpr T min() { return power_of_two(min_exponent - 1); }
  KOKKOS_INLINE_FUNCTION static constexpr T max() { return T::from_bits(T::infinity_bits - 1); }
  KOKKOS_INLINE_FUNCTION static constexpr T lowest() { return -max(); }
  KOKKOS_INLINE_FUNCTION static constexpr T epsilon() { return power_of_two(1 - digits); }
  KOKKOS_INLINE_FUNCTION static constexpr T round_error() { return power_of_two(-1); }
  KOKKOS_INLINE_FUNCTION static constexpr T denorm_min() { return T::from_bits(1); }
  KOKKOS_INLINE_FUNCTION static constexpr T infinity() { return T::from_bits(T::infinity_bits); }
  KOKKOS_INLINE_FUNCTION static constexpr T quiet_NaN() { return T::from_bits(T::nan_bits); }
  KOKKOS_INLINE_FUNCTION static constexpr T signaling_NaN() {
    return T::from_bits(T::infinity_bits | 1);
  }
  // NOLINTEND(readability-identifier-naming)
};

#ifndef QUERN_WITHOUT_KOKKOS
template <int ExponentBits>
struct Kokkos::reduction_identity<quern::TwoByteFloat<ExponentBits>> {
  using T = quern::TwoByteFloat<ExponentBits>;

  KOKKOS_INLINE_FUNCTION static constexpr T sum() { return 0.0F; }
  KOKKOS_INLINE_FUNCTION static constexpr T prod() { return 1.0F; }
  KOKKOS_INLINE_FUNCTION static constexpr T max() { return -min(); }
  KOKKOS_INLINE_FUNCTION static constexpr T min() { return std::numeric_limits<T>::infinity(); }
};
#endif
