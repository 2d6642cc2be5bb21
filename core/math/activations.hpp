// The activations.
#pragma once

#include <numbers>
#include <type_traits>

#include <quern/options.hpp>

#include "core/math/values.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

/// `x * gate`, but with its limit of zero at -inf, where the gate is 0. The gate of NaN is NaN.
template <class Math, class V>
QUERN_INLINE V gated(V x, V gate) {
  return Math::max(spread<V>(lowest_finite<ScalarOf<V>>), x) * gate;
}

template <class Math, class V>
QUERN_INLINE V sigmoid(V x) {
  const V decay = Math::exp2(-Math::abs(x) * std::numbers::log2e_v<ScalarOf<V>>);
  return (x < 0 ? decay : 1) * Math::reciprocal(1 + decay);
}

/// The normal distribution's tail beyond `distance`, over `exp(-distance^2 / 2)`. It is a fit in
/// `t = 1 / (1 + c * distance)`, as far as the tail is a normal number: minimax for float, with a
/// relative error of 4e-7, and at Chebyshev's nodes for double.
template <class Math, class V>
QUERN_INLINE V scaled_normal_tail(V distance) {
  if constexpr (std::is_same_v<ScalarOf<V>, float>) {
    const V t = Math::reciprocal(1 + 0.28125F * distance);
    return t * polynomial<Math>(t, 0.0218188688F, -0.0774012415F, 0.0571037226F, 0.0316228039F,
                                0.0469414907F, 0.0943017036F, 0.100887869F, 0.11254113F,
                                0.112183681F);
  } else {
    const V t = Math::reciprocal(1 + 0.25 * distance);
    return t *
           polynomial<Math>(t + t - 1, -5.494082731493367e-10, 2.944623145408513e-09,
                            -1.818954841419871e-09, -1.8871021986326752e-08, 3.587518516939577e-08,
                            6.635897864914938e-08, -2.5272891055186513e-07, -1.5693555854244134e-07,
                            1.4785950202586915e-06, 1.7915387047869368e-07, -8.785682185583872e-06,
                            -4.771044063780186e-07, 5.777363087424801e-05, 3.3336090869307535e-05,
                            -4.077046013979807e-04, -8.699230936025637e-04, 1.8850472407764675e-03,
                            1.509914372284383e-02, 4.66304644899434e-02, 9.678435018555112e-02,
                            1.5197416049297274e-01, 1.8882128260393788e-01);
  }
}

/// The standard normal distribution function.
template <class Math, class V>
QUERN_INLINE V normal_cdf(V x) {
  const V tail = scaled_normal_tail<Math>(Math::abs(x)) *
                 Math::exp2(x * x * (-std::numbers::log2e_v<ScalarOf<V>> / 2));
  return x < 0 ? tail : 1 - tail;
}

/// Calls `map(function)` once, unless the activation is none. So many values share one test.
template <class Math, class V, class Map>
QUERN_INLINE void activate(Activation activation, const Map& map) {
  if (activation == Activation::none) return;
  if (activation == Activation::relu) {
    map([&](V x) { return at_least(x, V{}); });
  } else if (activation == Activation::gelu) {
    map([&](V x) { return gated<Math>(x, normal_cdf<Math>(x)); });
  } else {
    // Both are x * sigmoid(u), as (1 + tanh(u / 2)) / 2 is sigmoid(u).
    constexpr double twice_root = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    constexpr auto linear = static_cast<ScalarOf<V>>(twice_root);
    constexpr auto cubic = static_cast<ScalarOf<V>>(0.044715 * twice_root);
    const bool is_silu = activation == Activation::silu;
    map([&](V x) {
      const V slope = linear + cubic * x * x;
      return gated<Math>(x, sigmoid<Math>(is_silu ? x : slope * x));
    });
  }
}

}  // namespace quern::detail
QUERN_FORMULAS_END;
