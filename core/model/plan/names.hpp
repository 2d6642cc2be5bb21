// What a printed plan calls the elementwise operations.
#pragma once

#include <array>
#include <string>

#include "core/patterns/program/problem.hpp"

namespace quern::detail::model {

inline std::string name_of(Op op, Activation activation) {
  // clang-format off
  constexpr std::array ops{
      "immediate", "position", "cast", "negate", "add", "subtract", "multiply", "divide",
      "minimum", "maximum", "maximum", "equal", "less", "less_equal", "select", "abs", "sign",
      "remainder", "power", "floor", "ceil", "round", "sqrt", "exp", "expm1", "log", "log1p",
      "erf", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh",
      "atanh", "atan_of_quotient"};
  constexpr std::array activations{
      "none", "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "softplus", "elu",
      "leaky_relu"};
  // clang-format on
  static_assert(ops.size() == static_cast<std::size_t>(Op::activate));
  if (op < Op::activate) return ops.at(static_cast<int>(op));
  return activations.at(static_cast<int>(activation)) + std::string(op == Op::slope ? "'" : "");
}

}  // namespace quern::detail::model
