// The activations as their definitions, written so that none cancels where it is small.
#pragma once

#include <cmath>
#include <numbers>

#include <quern/options.hpp>

#include "backends/serial/elements.hpp"

namespace quern::detail::serial {

inline Wide activated(Activation activation, Wide x) {
  const auto logistic = [](Wide t) { return 1 / (1 + std::exp(-t)); };
  const auto gated = [&](Wide gate) { return x == minus_infinity ? 0 : x * gate; };
  switch (activation) {
    case Activation::relu:
      return x < 0 ? 0 : x;
    case Activation::gelu:
      return gated(std::erfc(-x / std::numbers::sqrt2_v<Wide>) / 2);
    case Activation::gelu_tanh:
      return gated(logistic(std::sqrt(8 / std::numbers::pi_v<Wide>) * (x + 0.044715L * x * x * x)));
    case Activation::silu:
      return gated(logistic(x));
    case Activation::sigmoid:
      return logistic(x);
    case Activation::tanh:
      return std::tanh(x);
    case Activation::softplus:
      return x > 0 ? x + std::log1p(std::exp(-x)) : std::log1p(std::exp(x));
    case Activation::elu:
      return x < 0 ? std::expm1(x) : x;
    case Activation::leaky_relu:
      return x < 0 ? x / 100 : x;
    default:
      return x;
  }
}

/// The derivative. At a kink it is that on the left.
inline Wide slope_of(Activation activation, Wide x) {
  if (activation == Activation::none) return 1;
  if (std::isnan(x)) return x;
  const auto logistic = [](Wide t) { return activated(Activation::sigmoid, t); };
  const auto bell = [&](Wide t) { return logistic(t) * logistic(-t); };
  const auto gated = [&](Wide gate, Wide rise) { return std::isinf(x) ? gate : gate + x * rise; };
  constexpr Wide pi = std::numbers::pi_v<Wide>;
  switch (activation) {
    case Activation::relu:
      return x > 0 ? 1 : 0;
    case Activation::gelu:
      return gated(std::erfc(-x / std::numbers::sqrt2_v<Wide>) / 2,
                   std::exp(-x * x / 2) / std::sqrt(2 * pi));
    case Activation::gelu_tanh: {
      const Wide inner = std::sqrt(8 / pi) * (x + 0.044715L * x * x * x);
      return gated(logistic(inner), bell(inner) * std::sqrt(8 / pi) * (1 + 3 * 0.044715L * x * x));
    }
    case Activation::silu:
      return gated(logistic(x), bell(x));
    case Activation::sigmoid:
      return bell(x);
    case Activation::tanh:
      return 4 * bell(2 * x);
    case Activation::softplus:
      return logistic(x);
    case Activation::elu:
      return x > 0 ? 1 : std::exp(x);
    default:
      return x > 0 ? 1 : 0.01L;
  }
}

/// The chain rule. Where the activation is flat, even an infinite gradient ends.
inline Wide through(Activation activation, Wide x, Wide gradient) {
  const Wide slope = slope_of(activation, x);
  return slope == 0 ? 0 : slope * gradient;
}

}  // namespace quern::detail::serial
