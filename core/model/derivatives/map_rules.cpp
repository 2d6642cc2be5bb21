// The derivatives of the elementwise operations. At a kink they are PyTorch's.
#include <numbers>

#include "core/math/activations.hpp"
#include "core/model/derivatives/rules.hpp"
#include "core/model/graph/build.hpp"
#include "core/model/graph/known.hpp"

namespace quern::detail::model {
namespace {

/// An activation's second derivative. None, where it is zero.
Value curvature(Value unbounded, Activation activation) {
  if (activation == Activation::relu || activation == Activation::leaky_relu) return {};
  // Every curve here is flat by then, and no infinity must multiply its zero.
  const Value x = clamp(unbounded, -100, 100);
  const auto bell = [&](Value u) { return map(Op::slope, {u, beside(u, 1)}, Activation::sigmoid); };
  const auto skew = [&](Value u) { return -activate(u * 0.5, Activation::tanh); };  // bell' / bell
  switch (activation) {
    case Activation::gelu:
      return (2 - x * x) * unary(Op::exp, x * x * -0.5) *
             (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    case Activation::gelu_tanh: {
      const Value near = clamp(unbounded, -25, 25);
      const Value curve = gelu_tanh_cubic * (near * near);
      const Value u = (gelu_tanh_linear + curve) * near;
      const Value rise = gelu_tanh_linear + 3 * curve;
      return bell(u) * (2 * rise + 6 * curve + near * rise * rise * skew(u));
    }
    case Activation::silu:
      return bell(unbounded) * (2 + x * skew(x));
    case Activation::sigmoid:
      return bell(unbounded) * skew(x);
    case Activation::tanh:
      return 8 * bell(2 * unbounded) * skew(2 * x);
    case Activation::softplus:
      return bell(unbounded);
    default:
      return where(x <= 0, unary(Op::exp, binary(Op::minimum, unbounded, 1)), 0);
  }
}

Value power_gradient(Value y, bool of_base, Value g) {
  const Value base = y.operand(0);
  const Value exponent = y.operand(1);
  if (of_base)
    return where(equal(exponent, 0), 0, g * exponent * binary(Op::power, base, exponent - 1));
  return where(both(equal(base, 0), 0 <= exponent), 0, g * y * unary(Op::log, base));
}

/// It works on the two over the larger, whose squares stay in range.
Value angle_gradient(Value y, bool of_dividend, Value g) {
  const auto size = [&](std::size_t operand) { return unary(Op::abs, y.operand(operand)); };
  const Value larger = binary(Op::maximum, size(0), size(1));
  const Value is_flat = either(equal(larger, 0), equal(larger, infinity<double>));
  const Value unit = where(is_flat, 1, larger);
  const Value a = where(is_flat, 1, y.operand(0)) / unit;
  const Value b = where(is_flat, 1, y.operand(1)) / unit;
  return where(is_flat, 0, g * (of_dividend ? b : -a) / (a * a + b * b) / unit);
}

/// Whether it is made of squares, or of what has been clamped at zero.
bool is_never_negative(Value x, int depth = 12) {
  if (const std::optional<double> number = uniform_number(x)) return *number >= 0;
  if (depth == 0) return false;
  const auto of = [&](std::size_t operand) {
    return is_never_negative(x.operand(operand), depth - 1);
  };
  if (x.is(Op::multiply) && x.operand(0) == x.operand(1)) return true;
  if (x.is(Op::add) || x.is(Op::multiply) || x.is(Op::divide)) return of(0) && of(1);
  if (x.is(Op::maximum) || x.is(Op::first_maximum)) return of(0) || of(1);
  if (x.is(Op::select)) {
    const Value test = x.operand(0);
    return test.is(Op::less) && test->operands == Values{x.operand(2), x.operand(1)} && of(1);
  }
  return (is_view(x->kind) || x.is(Kind::reduce) || x.is(Op::copy)) && of(0);
}

/// A length or a spread has a corner at zero, where the slope counts as zero.
Value root_gradient(Value y, Value g) {
  if (!is_never_negative(y.operand(0))) return g * 0.5 / y;
  return where(equal(y, 0), 0, g * 0.5 / where(equal(y, 0), 1, y));
}

}  // namespace

Value map_gradient(Value y, std::size_t operand, Value g) {
  const bool is_first = operand == 0;
  const Value x = y.operand(operand);
  const Value other = y.operand(is_first ? 1 : 0);
  const Activation activation = y->with.activation;
  const auto root = [](Value square) { return unary(Op::sqrt, square); };
  // clang-format off
  switch (y->with.op) {
    case Op::copy: return cast(g, x->type);
    case Op::negate: return -g;
    case Op::add: return g;
    case Op::subtract: return is_first ? g : -g;
    case Op::multiply: return g * other;
    case Op::divide: return is_first ? g / other : -g * y / x;
    case Op::minimum: return where(other < x, 0, where(equal(x, other), g * 0.5, g));
    case Op::maximum: return where(x < other, 0, where(equal(x, other), g * 0.5, g));
    case Op::first_maximum: return where(is_first ? x < other : x <= other, 0, g);
    case Op::select: return operand == 1 ? where(y.operand(0), g, 0) : where(y.operand(0), 0, g);
    case Op::abs: return g * unary(Op::sign, x);
    case Op::remainder: return is_first ? g : -g * unary(Op::round, (other - y) / x);
    case Op::power: return power_gradient(y, is_first, g);
    case Op::sqrt: return root_gradient(y, g);
    case Op::exp: return g * y;
    case Op::expm1: return g * unary(Op::exp, x);
    case Op::log: return g / x;
    case Op::log1p: return g / (1 + x);
    case Op::erf: return g * unary(Op::exp, -(x * x)) * (2 * std::numbers::inv_sqrtpi);
    case Op::sin: return g * unary(Op::cos, x);
    case Op::cos: return -g * unary(Op::sin, x);
    case Op::tan: return g * (1 + y * y);
    case Op::asin: return g / root((1 - x) * (1 + x));
    case Op::acos: return -g / root((1 - x) * (1 + x));
    case Op::atan: return g / (1 + x * x);
    case Op::sinh: return g * unary(Op::cosh, x);
    case Op::cosh: return g * unary(Op::sinh, x);
    case Op::asinh: return g / root(x * x + 1);
    case Op::acosh: return g / root((x - 1) * (x + 1));
    case Op::atanh: return g / ((1 - x) * (1 + x));
    case Op::atan_of_quotient: return angle_gradient(y, is_first, g);
    case Op::activate: return map(Op::slope, {x, g}, activation);
    case Op::slope: break;
    default: return {};  // a step function
  }
  // clang-format on
  if (!is_first) return map(Op::slope, {other, g}, activation);
  const Value bend = curvature(x, activation);
  return bend ? g * other * bend : bend;
}

}  // namespace quern::detail::model
