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

}  // namespace quern::detail::serial
