// A number with its derivative in one direction. The reference's double backward is its backward
// pass on these.
#pragma once

#include <cmath>

#include "backends/serial/elements.hpp"

namespace quern::detail::serial {

struct Dual {
  // NOLINTNEXTLINE(google-explicit-constructor): a constant is one
  Dual(Wide number = 0, Wide slope = 0) : value(number), tangent(slope) {}

  friend Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.tangent + b.tangent}; }
  friend Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.tangent - b.tangent}; }
  friend Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.tangent * b.value + a.value * b.tangent};
  }
  friend Dual operator/(Dual a, Dual b) {
    const Wide ratio = a.value / b.value;
    return {ratio, (a.tangent - ratio * b.tangent) / b.value};
  }
  Dual& operator+=(Dual other) { return *this = *this + other; }

  friend Dual exp(Dual x) {
    const Wide power = std::exp(x.value);
    return {power, power * x.tangent};
  }
  friend Dual tanh(Dual x) {
    const Wide squashed = std::tanh(x.value);
    return {squashed, (1 - squashed * squashed) * x.tangent};
  }

  Wide value;
  Wide tangent;
};

}  // namespace quern::detail::serial
