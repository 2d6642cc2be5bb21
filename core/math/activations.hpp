// The activations, and their derivatives.
#pragma once

#include <numbers>
#include <type_traits>

#include <quern/options.hpp>

#include "core/math/series.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

/// `x * gate`, but with its limit of zero at -inf, where the gate is 0. The gate of NaN is NaN.
template <class Math, class V>
QUERN_INLINE V gated(V x, V gate) {
  return Math::max(spread<V>(lowest_finite<ScalarOf<V>>), x) * gate;
}

/// `exp(-|x|)`
template <class Math, class V>
QUERN_INLINE V decay_of(V x) {
  return Math::exp2(-Math::abs(x) * std::numbers::log2e_v<ScalarOf<V>>);
}

/// `exp(-|x|) - 1`, relatively accurate near zero too.
template <class Math, class V>
QUERN_INLINE V decay_less_one(V x) {
  const V exponent = -Math::abs(x);
  const V near_zero = exponent * series<Math, Expm1Series>(exponent);
  return exponent > ScalarOf<V>{-0.5} ? near_zero : decay_of<Math>(x) - 1;
}

template <class Math, class V>
QUERN_INLINE V sigmoid(V x) {
  const V decay = decay_of<Math>(x);
  return (x < 0 ? decay : 1) * Math::reciprocal(1 + decay);
}

template <class Math, class V>
QUERN_INLINE V hyperbolic_tangent(V x) {
  using Real = ScalarOf<V>;
  const V decay = Math::exp2(Math::abs(x) * (-2 * std::numbers::log2e_v<Real>));
  const V far = (1 - decay) * Math::reciprocal(1 + decay);
  const V near = x * series<Math, TanhSeries>(x * x);
  const V beyond = x < 0 ? -far : far;
  return Math::abs(x) < Real{0.25} ? near : beyond;
}

/// `max(x, 0) + log(1 + decay)`, where that logarithm is `2 atanh(decay / (2 + decay))`.
template <class Math, class V>
QUERN_INLINE V softplus(V x) {
  const V decay = decay_of<Math>(x);
  const V ratio = decay * Math::reciprocal(2 + decay);
  return Math::max(V{}, x) + ratio * series<Math, AtanhSeries>(ratio * ratio);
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

/// `exp(-x^2 / 2)`
template <class Math, class V>
QUERN_INLINE V gaussian(V x) {
  return Math::exp2(x * x * (-std::numbers::log2e_v<ScalarOf<V>> / 2));
}

/// The standard normal distribution function.
template <class Math, class V>
QUERN_INLINE V normal_cdf(V x) {
  const V tail = scaled_normal_tail<Math>(Math::abs(x)) * gaussian<Math>(x);
  return x < 0 ? tail : 1 - tail;
}

// gelu_tanh is x * sigmoid(u) as silu is, since (1 + tanh(u / 2)) / 2 is sigmoid(u). These are the
// coefficients of u.
inline constexpr double gelu_tanh_linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double gelu_tanh_cubic = 0.044715 * gelu_tanh_linear;

struct AnyKind {
  Activation value;
};

/// Calls `use(kind)`, whose `value` is one of `Kinds`: a constant, if they are kept `Apart`.
template <bool Apart, Activation... Kinds, class Use>
QUERN_INLINE void with_kind(Activation activation, const Use& use) {
  if constexpr (Apart) {
    ((activation == Kinds ? use(std::integral_constant<Activation, Kinds>{}) : void()), ...);
  } else {
    use(AnyKind{activation});
  }
}

/// Calls `map(function)` once, unless the activation is none. So many values share one test. Unless
/// they are kept `Apart`, those that are alike share a function: a matmul has a copy of each for
/// every register.
template <class Math, class V, bool Apart = false, class Map>
QUERN_INLINE void with_activation(Activation activation, const Map& map) {
  using Real = ScalarOf<V>;
  if (activation == Activation::none) return;
  if (activation == Activation::relu) {
    map([&](V x) { return at_least(x, V{}); });
  } else if (activation == Activation::gelu) {
    map([&](V x) {
      const V tail = scaled_normal_tail<Math>(Math::abs(x)) * gaussian<Math>(x);
      return Math::multiply_add(Math::max(spread<V>(lowest_finite<Real>), -Math::abs(x)), tail,
                                Math::max(V{}, x));
    });
  } else if (activation <= Activation::sigmoid) {
    constexpr auto linear = static_cast<Real>(gelu_tanh_linear);
    constexpr auto cubic = static_cast<Real>(gelu_tanh_cubic);
    with_kind<Apart, Activation::gelu_tanh, Activation::silu, Activation::sigmoid>(
        activation, [&](auto kind) {
          map([&](V x) {
            const V slope = linear + cubic * x * x;
            const V gate = sigmoid<Math>(kind.value == Activation::gelu_tanh ? slope * x : x);
            return kind.value == Activation::sigmoid ? gate : gated<Math>(x, gate);
          });
        });
  } else if (activation == Activation::softplus) {
    map([&](V x) { return softplus<Math>(x); });
  } else if (activation == Activation::leaky_relu) {
    map([&](V x) { return x < 0 ? x * Real{0.01} : x; });
  } else if (activation == Activation::elu) {
    map([&](V x) { return x < 0 ? decay_less_one<Math>(x) : x; });
  } else {
    map([&](V x) { return hyperbolic_tangent<Math>(x); });
  }
}

/// An activation and its derivative.
template <class V>
struct ValueAndSlope {
  /// The chain rule. Where the activation is flat, even an infinite gradient ends.
  QUERN_INLINE V backward(V gradient) const { return slope == 0 ? 0 : gradient * slope; }

  V value;
  V slope;
};

/// As `with_activation`, with functions that give a `ValueAndSlope`, and for none too. At a kink
/// the slope is that on the left.
template <class Math, class V, class Map>
QUERN_INLINE void with_slope(Activation activation, const Map& map) {
  using Real = ScalarOf<V>;
  using Both = ValueAndSlope<V>;
  // Every bell curve here has reached zero by then, which no infinity must multiply.
  const auto bounded = [&](V x) { return at_most(at_least(x, Real{-1e4}), Real{1e4}); };
  const auto bell = [&](V decay) {
    const V inverse = Math::reciprocal(1 + decay);
    return decay * inverse * inverse;
  };
  const auto either_side = [&](V x, V left, V right) { return x > 0 ? right : x <= 0 ? left : x; };
  const V one = spread<V>(1);
  if (activation == Activation::none) {
    map([&](V x) { return Both{x, one}; });
  } else if (activation == Activation::relu) {
    map([&](V x) { return Both{at_least(x, V{}), either_side(x, V{}, one)}; });
  } else if (activation == Activation::gelu) {
    constexpr auto peak = static_cast<Real>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    map([&](V x) {
      const V gate = normal_cdf<Math>(x);
      return Both{gated<Math>(x, gate), gate + bounded(x) * peak * gaussian<Math>(x)};
    });
  } else if (activation <= Activation::sigmoid) {
    const bool is_cubic = activation == Activation::gelu_tanh;
    const Real linear = is_cubic ? static_cast<Real>(gelu_tanh_linear) : 1;
    const Real cubic = is_cubic ? static_cast<Real>(gelu_tanh_cubic) : 0;
    map([&](V x) {
      const V near = bounded(x);
      const V curve = cubic * near * near;
      const V argument = (linear + curve) * near;
      const V gate = sigmoid<Math>(argument);
      const V rise = bell(decay_of<Math>(argument));
      const bool is_bare = activation == Activation::sigmoid;
      return Both{is_bare ? gate : gated<Math>(x, gate),
                  is_bare ? rise : gate + near * (linear + 3 * curve) * rise};
    });
  } else if (activation == Activation::softplus) {
    map([&](V x) { return Both{softplus<Math>(x), sigmoid<Math>(x)}; });
  } else if (activation == Activation::leaky_relu) {
    map([&](V x) {
      const V slope = either_side(x, spread<V>(0.01), one);
      return Both{x * slope, slope};
    });
  } else if (activation == Activation::elu) {
    map([&](V x) {
      return Both{x < 0 ? decay_less_one<Math>(x) : x, either_side(x, decay_of<Math>(x), one)};
    });
  } else {
    map([&](V x) { return Both{hyperbolic_tangent<Math>(x), 4 * bell(decay_of<Math>(2 * x))}; });
  }
}

}  // namespace quern::detail
QUERN_FORMULAS_END;
