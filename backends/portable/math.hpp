// Scalar arithmetic that hardware may have a faster way to do.
#pragma once

#include <cstdint>
#include <numbers>
#include <type_traits>

#include <Kokkos_Core.hpp>

#include "core/base/numbers.hpp"

namespace quern::detail::portable {

struct Math {
  /// `2^x` for an `x` that is not positive, within 2 ulp. A subnormal result may be flushed to
  /// zero.
  QUERN_INLINE static float exp2(float x) { return Kokkos::exp2(x); }

  /// With no branch, unlike a library's, so that several can be under way at once.
  QUERN_INLINE static double exp2(double x) {
    constexpr double rounder = 0x1.8p52 + 1023;  // leaves the biased exponent in the lowest bits
    x = x < -1023 ? -1023 : x;                   // whose power is zero
    const double whole = x + rounder;
    const auto power = Kokkos::bit_cast<double>(Kokkos::bit_cast<std::uint64_t>(whole) << 52);
    return exp2_series<0>(x - (whole - rounder)) * power;
  }

  // Within 2 ulp. A reciprocal's argument is zero, or a normal number with a normal reciprocal.

  template <class Real>
  QUERN_INLINE static Real log(Real x) {
    return Kokkos::log(x);
  }

  template <class Real>
  QUERN_INLINE static Real tanh(Real x) {
    return Kokkos::tanh(x);
  }

  template <class Real>
  QUERN_INLINE static Real reciprocal(Real x) {
    return 1 / x;
  }

  template <class Real>
  QUERN_INLINE static Real rsqrt(Real x) {
    return Kokkos::rsqrt(x);
  }

  /// Exact where it can be. `count` is from 1 to 2^63.
  template <class Real>
  QUERN_INLINE static Real quotient(Real sum, Real count) {
    return sum / count;
  }

  /// In one instruction, where there is one.
  template <class Real>
  QUERN_INLINE static Real multiply_add(Real a, Real b, Real c) {
    return a * b + c;
  }

  template <class Real>
  QUERN_INLINE static Real abs(Real x) {
    return Kokkos::fabs(x);
  }

  /// Whether a comparison holds in any lane of a SIMD vector, and so for a number whether it holds.
  QUERN_INLINE static bool somewhere(bool holds) { return holds; }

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
  static constexpr double exp2_coefficient(int power) {
    long double coefficient = 1;
    for (int i = 1; i <= power; ++i) coefficient *= std::numbers::ln2_v<long double> / i;
    return static_cast<double>(coefficient);
  }

  template <int Power>
  static constexpr double exp2_term = exp2_coefficient(Power);

  /// Taylor's series from a term on, for `|x| <= 1/2`. The first that it leaves out is below 5e-18.
  template <int Power>
  QUERN_INLINE static double exp2_series(double x) {
    if constexpr (Power == 13) {
      return exp2_term<Power>;
    } else {
      return exp2_term<Power> + x * exp2_series<Power + 1>(x);
    }
  }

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
