// Exponentials and what is made of them, on vectors of float or double.
#pragma once

#include <array>
#include <limits>
#include <numbers>

#include "backends/openmp/simd/vector/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// The coefficients begin with that of the highest power.
template <class V, class Real, std::size_t Terms>
HWY_INLINE V polynomial(const std::array<Real, Terms>& coefficients, V x) {
  V sum = splat(coefficients[0]);
  HWY_UNROLL(32)
  for (std::size_t i = 1; i < Terms; ++i) sum = hn::MulAdd(sum, x, splat(coefficients[i]));
  return sum;
}

/// `(2^f - 1) / f` for `|f| <= 1/2`, interpolated at Chebyshev's nodes.
template <class Real>
inline constexpr std::array exp2_slope{1.54531629e-4F, 1.33908634e-3F, 9.61808256e-3F,
                                       5.55035711e-2F, 2.40226508e-1F, 6.93147188e-1F};
template <>
inline constexpr std::array exp2_slope<double>{
    4.4549605981865186e-10, 7.072585949269223e-9,  1.0178062445845774e-7, 1.321544258792169e-6,
    1.525273382983612e-5,   1.540353044173605e-4,  1.3333558146416936e-3, 9.618129107606888e-3,
    5.55041086648216e-2,    2.4022650695910097e-1, 6.931471805599453e-1};

/// `2^x` as `power * (1 + fraction * slope)`, unless it `underflows`.
template <class Real>
struct Exponential {
  using Limits = std::numeric_limits<Real>;
  static constexpr int fraction_bits = Limits::digits - 1;

  /// Adding this rounds to a whole number, and leaves that as a biased exponent in the lowest bits.
  static constexpr Real rounder = 1.5 * (Index{1} << fraction_bits) + (Limits::max_exponent - 1);

  HWY_INLINE explicit Exponential(Vec<Real> x)
      : underflows(x < splat<Real>(Limits::min_exponent - 1)) {
    const Vec<Real> whole = x + splat(rounder);
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag<Real>>(), whole);
    power = hn::BitCast(Tag<Real>(), hn::ShiftLeft<fraction_bits>(bits));
    fraction = x - (whole - splat(rounder));
    slope = polynomial(exp2_slope<Real>, fraction);
  }

  hn::Mask<Tag<Real>> underflows;
  Vec<Real> power;
  Vec<Real> fraction;
  Vec<Real> slope;
};

/// Of numbers up to 1, within 1.5 ulp. It is exactly 1 at 0, 0 where it would be
/// subnormal and at -inf, and NaN for NaN and +inf.
template <class V>
HWY_INLINE V exp2(V x) {
  const Exponential<LaneOf<V>> e(x);
  return hn::IfThenZeroElse(e.underflows,
                            e.power * hn::MulAdd(e.fraction, e.slope, splat<LaneOf<V>>(1)));
}

/// If `candidate` is NaN, either.
template <class V>
HWY_INLINE V larger(V so_far, V candidate) {
  return hn::Max(candidate, so_far);
}

/// The `scale_log2` of values that still lack the factor `scale`.
template <class Real>
Real scale_log2_of(double scale) {
  return static_cast<Real>(scale * std::numbers::log2e);
}

/// The scores, with -inf where a flag is 0.
template <class V>
HWY_INLINE V masked(V scores, V flags) {
  return hn::IfThenElse(flags == zeros<LaneOf<V>>(), splat(-infinity<LaneOf<V>>), scores);
}

/// Within 4 ulp, tiny arguments included.
template <class V>
HWY_INLINE V tanh(V x) {
  using Real = LaneOf<V>;
  const V one = splat<Real>(1);
  const Exponential<Real> e(hn::Abs(x) * splat(scale_log2_of<Real>(-2)));
  const V less_one = hn::MulAdd(e.power, e.fraction * e.slope, e.power - one);
  return hn::CopySign(hn::IfThenElse(e.underflows, one, less_one / (less_one + splat<Real>(2))), x);
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
