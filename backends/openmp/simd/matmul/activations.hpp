// The activations, on whole vectors.
#pragma once

#include <array>
#include <numbers>

#include "backends/openmp/simd/vector/strands.hpp"
#include "core/ops/matmul/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// `x * gate`, but with its limit of zero at -inf, where the gate is 0. The gate of NaN is NaN.
template <class V>
HWY_INLINE V gated(V x, V gate) {
  return larger(splat(lowest_finite<LaneOf<V>>), x) * gate;
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  const V one = splat<LaneOf<V>>(1);
  const V decay = exp2(hn::Abs(x) * splat(scale_log2_of<LaneOf<V>>(-1)));
  return hn::IfThenElse(x < zeros<LaneOf<V>>(), decay, one) / (one + decay);
}

/// The normal distribution's tail beyond `x`, over `t * exp(-x^2 / 2)` with `t = 1 / (1 + x / 4)`,
/// as a polynomial in `2t - 1`. It is interpolated at Chebyshev's nodes as far as the tail is a
/// normal number, and its error is below half an ulp of 1/2.
template <class Real>
inline constexpr std::array normal_tail{1.12440375e-04F, -4.09134013e-04F, -9.17243031e-04F,
                                        1.89897408e-03F, 1.51081511e-02F,  4.66274512e-02F,
                                        9.67837636e-02F, 1.51974300e-01F,  1.88821290e-01F};
template <>
inline constexpr std::array normal_tail<double>{
    -5.494082731493367e-10,  2.944623145408513e-09,   -1.818954841419871e-09,
    -1.8871021986326752e-08, 3.587518516939577e-08,   6.635897864914938e-08,
    -2.5272891055186513e-07, -1.5693555854244134e-07, 1.4785950202586915e-06,
    1.7915387047869368e-07,  -8.785682185583872e-06,  -4.771044063780186e-07,
    5.777363087424801e-05,   3.3336090869307535e-05,  -4.077046013979807e-04,
    -8.699230936025637e-04,  1.8850472407764675e-03,  1.509914372284383e-02,
    4.66304644899434e-02,    9.678435018555112e-02,   1.5197416049297274e-01,
    1.8882128260393788e-01};

/// The standard normal distribution function.
template <class V>
HWY_INLINE V normal_cdf(V x) {
  using Real = LaneOf<V>;
  const V one = splat<Real>(1);
  const V t = one / hn::MulAdd(splat<Real>(0.25), hn::Abs(x), one);
  const V tail = polynomial(normal_tail<Real>, t + t - one) * t *
                 exp2(x * x * splat(scale_log2_of<Real>(-0.5)));
  return hn::IfThenElse(x < zeros<Real>(), tail, one - tail);
}

template <class Real>
void activate(Activation activation, const Strands<Real>& shape, Dense<Real> sums) {
  using V = Vec<Real>;
  const auto map = [&](const auto& function) { shape.map(sums, function, sums); };
  if (activation == Activation::relu) {
    map([](V x) { return hn::IfThenZeroElse(x < zeros<Real>(), x); });
  } else if (activation == Activation::gelu) {
    map([](V x) { return gated(x, normal_cdf(x)); });
  } else if (activation == Activation::silu) {
    map([](V x) { return gated(x, sigmoid(x)); });
  } else if (activation == Activation::gelu_tanh) {  // (1 + tanh(u)) / 2 is sigmoid(2u)
    constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    map([](V x) {
      const V slope = hn::MulAdd(splat<Real>(0.044715 * linear), x * x, splat<Real>(linear));
      return gated(x, sigmoid(slope * x));
    });
  }
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
