// The arithmetic that formulas take, on vectors of float or double.
#pragma once

#include <limits>
#include <numbers>
#include <type_traits>

#include "backends/openmp/simd/vector/vector.hpp"
#include "core/math/softmax_state.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

struct Math {
  /// `2^x` for `x` up to 1, within 1.5 ulp. It is exactly 1 at 0, 0 where it would be subnormal and
  /// at -inf, and NaN for NaN and +inf.
  template <class V>
  HWY_INLINE static V exp2(V x) {
    const Exponential<V> e(x);
    return e.underflows ? 0 : e.power * multiply_add(e.fraction, e.slope, spread<V>(1));
  }

  /// Within 3 ulp, of zero or a normal number. With `x = 2^e m` and `s = (m - 1) / (m + 1)`, it is
  /// `e log(2) + 2 atanh(s)`.
  template <class V>
  HWY_INLINE static V log(V x) {
    using Real = ScalarOf<V>;
    using Bits = decltype(x < 0);
    constexpr int fraction_bits = std::numeric_limits<Real>::digits - 1;
    const auto bits = __builtin_bit_cast(Bits, abs(x));
    const auto least = __builtin_bit_cast(Bits, spread<V>(std::numbers::sqrt2_v<Real> / 2));
    const Bits e = (bits - least) >> fraction_bits;
    const V m = __builtin_bit_cast(V, bits - (e << fraction_bits));
    const V s = (m - 1) / (m + 1);
    V series = V{};
    HWY_UNROLL(16)
    for (int power = sizeof(Real) == 4 ? 9 : 21; power > 1; power -= 2) {
      series = (series + Real{2} / static_cast<Real>(power)) * (s * s);
    }
    // As 2s = (m - 1) - s (m - 1), the largest term is exact.
    const V result = __builtin_convertvector(e, V) * std::numbers::ln2_v<Real> +
                     ((m - 1) + s * (series - (m - 1)));
    const V special = x == 0 ? -infinity<Real> : x < 0 ? not_a_number<Real> : x;
    return x > 0 && x < infinity<Real> ? result : special;
  }

  /// Within 4 ulp, tiny arguments included.
  template <class V>
  HWY_INLINE static V tanh(V x) {
    const Exponential<V> e(abs(x) * scale_log2_of<ScalarOf<V>>(-2));
    const V less_one = multiply_add(e.power, e.fraction * e.slope, e.power - 1);
    return lanes_of(
        hn::CopySign(vector_of(e.underflows ? 1 : less_one / (less_one + 2)), vector_of(x)));
  }

  template <class V>
  HWY_INLINE static V abs(V x) {
    return lanes_of(hn::Abs(vector_of(x)));
  }

  /// If `candidate` is NaN, either.
  template <class V>
  HWY_INLINE static V max(V so_far, V candidate) {
    return lanes_of(hn::Max(vector_of(candidate), vector_of(so_far)));
  }

  template <class V>
  HWY_INLINE static V reciprocal(V x) {
    return 1 / x;
  }

  template <class V>
  HWY_INLINE static V rsqrt(V x) {
    return 1 / lanes_of(hn::Sqrt(vector_of(x)));
  }

  template <class V>
  HWY_INLINE static V quotient(V sum, V count) {
    return sum / count;
  }

  template <class V>
  HWY_INLINE static V multiply_add(V a, V b, V c) {
    return lanes_of(hn::MulAdd(vector_of(a), vector_of(b), vector_of(c)));
  }

  template <class Condition>
  HWY_INLINE static bool somewhere(Condition holds) {
    const auto bits = __builtin_bit_cast(Vec<std::int32_t>, holds);
    return !hn::AllFalse(Tag<std::int32_t>(), hn::MaskFromVec(bits));
  }

 private:
  /// `2^x` as `power * (1 + fraction * slope)`, unless it `underflows`.
  template <class V>
  struct Exponential {
    using Real = ScalarOf<V>;
    using Limits = std::numeric_limits<Real>;
    static constexpr int fraction_bits = Limits::digits - 1;
    /// Adding this rounds to a whole number, and leaves that as a biased exponent in the lowest
    /// bits.
    static constexpr Real rounder = 1.5 * (Index{1} << fraction_bits) + (Limits::max_exponent - 1);

    HWY_INLINE explicit Exponential(V x) : underflows(x < Real{Limits::min_exponent - 1}) {
      const V whole = x + rounder;
      const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag<Real>>(), vector_of(whole));
      power = lanes_of(hn::BitCast(Tag<Real>(), hn::ShiftLeft<fraction_bits>(bits)));
      fraction = x - (whole - rounder);
      // `(2^f - 1) / f` for `|f| <= 1/2`, interpolated at Chebyshev's nodes.
      if constexpr (std::is_same_v<Real, float>) {
        slope = polynomial<Math>(fraction, 1.54531629e-4F, 1.33908634e-3F, 9.61808256e-3F,
                                 5.55035711e-2F, 2.40226508e-1F, 6.93147188e-1F);
      } else {
        slope = polynomial<Math>(fraction, 4.4549605981865186e-10, 7.072585949269223e-9,
                                 1.0178062445845774e-7, 1.321544258792169e-6, 1.525273382983612e-5,
                                 1.540353044173605e-4, 1.3333558146416936e-3, 9.618129107606888e-3,
                                 5.55041086648216e-2, 2.4022650695910097e-1, 6.931471805599453e-1);
      }
    }

    decltype(V{} < 0) underflows;
    V power;
    V fraction;
    V slope;
  };
};

/// The online softmax of one row in each lane, or of the same row in all.
template <class Real>
using Weights = SoftmaxState<Math, Lanes<Real>>;

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
