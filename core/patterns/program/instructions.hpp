// What a program's instructions compute, and how elements of any type get in and out of it.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/math/activations.hpp"
#include "core/patterns/program/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

constexpr bool is_plain(Op op) { return op >= Op::copy && op <= Op::select; }

/// Calls `each(function)` once for an operation that `is_plain`. Extremes keep a NaN.
template <class V, class Each>
QUERN_INLINE void with_plain(Op op, const Each& each) {
  const V one = spread<V>(1);
  switch (op) {
    case Op::negate:
      return each([&](V a, V, V) { return -a; });
    case Op::add:
      return each([&](V a, V b, V) { return a + b; });
    case Op::subtract:
      return each([&](V a, V b, V) { return a - b; });
    case Op::multiply:
      return each([&](V a, V b, V) { return a * b; });
    case Op::divide:
      return each([&](V a, V b, V) { return a / b; });
    case Op::minimum:
      return each([&](V a, V b, V) { return is_nan(b) ? b : at_most(a, b); });
    case Op::maximum:
    case Op::first_maximum:
      return each([&](V a, V b, V) { return is_nan(b) ? b : at_least(a, b); });
    case Op::equal:
      return each([&](V a, V b, V) { return a == b ? one : V{}; });
    case Op::less:
      return each([&](V a, V b, V) { return a < b ? one : V{}; });
    case Op::less_equal:
      return each([&](V a, V b, V) { return a <= b ? one : V{}; });
    case Op::select:
      return each([&](V a, V b, V c) { return a != 0 ? b : c; });
    default:
      return each([&](V a, V, V) { return a; });
  }
}

/// The same for `activate` and `slope`.
template <class Math, class V, class Each>
QUERN_INLINE void with_activating(const Instruction& instruction, const Each& each) {
  if (instruction.op == Op::activate) {
    with_activation<Math, V>(instruction.activation, [&](const auto& function) {
      each([&](V a, V, V) { return function(a); });
    });
  } else {
    with_slope<Math, V>(instruction.activation, [&](const auto& function) {
      each([&](V a, V b, V) { return function(a).backward(b); });
    });
  }
}

/// The other operations, from the C library.
template <class Real>
QUERN_INLINE Real from_library(Op op, Real a, Real b) {
  // clang-format off
  switch (op) {
    case Op::abs: return std::fabs(a);
    case Op::sign: return a > 0 ? 1 : a < 0 ? -1 : a;
    case Op::remainder: return std::fmod(a, b);
    case Op::power: return std::pow(a, b);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::round: return std::rint(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::erf: return std::erf(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tan: return std::tan(a);
    case Op::asin: return std::asin(a);
    case Op::acos: return std::acos(a);
    case Op::atan: return std::atan(a);
    case Op::sinh: return std::sinh(a);
    case Op::cosh: return std::cosh(a);
    case Op::asinh: return std::asinh(a);
    case Op::acosh: return std::acosh(a);
    case Op::atanh: return std::atanh(a);
    default: return std::atan(a / b);
  }
  // clang-format on
}

QUERN_INLINE Index integer_power(Index base, Index exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t power = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) power *= square;
  }
  return static_cast<Index>(power);
}

/// An overflow wraps round, and a division by zero gives zero.
QUERN_INLINE Index evaluate(Op op, Index a, Index b, Index c) {
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  // clang-format off
  switch (op) {
    case Op::negate: return static_cast<Index>(-x);
    case Op::add: return static_cast<Index>(x + y);
    case Op::subtract: return static_cast<Index>(x - y);
    case Op::multiply: return static_cast<Index>(x * y);
    case Op::divide: return b == 0 ? 0 : b == -1 ? static_cast<Index>(-x) : a / b;
    case Op::minimum: return min(a, b);
    case Op::maximum: case Op::first_maximum: return max(a, b);
    case Op::equal: return a == b ? 1 : 0;
    case Op::less: return a < b ? 1 : 0;
    case Op::less_equal: return a <= b ? 1 : 0;
    case Op::select: return a != 0 ? b : c;
    case Op::abs: return a < 0 ? static_cast<Index>(-x) : a;
    case Op::sign: return a > 0 ? 1 : a < 0 ? -1 : 0;
    case Op::remainder: return b == 0 || b == -1 ? 0 : a % b;
    case Op::power: return integer_power(a, b);
    default: return a;
  }
  // clang-format on
}

/// Of any operation from `copy` up to the activations.
template <class Real>
QUERN_INLINE Real evaluate(Op op, Real a, Real b, Real c) {
  if (op > Op::select) return from_library(op, a, b);
  with_plain<Real>(op, [&](const auto& function) { a = function(a, b, c); });
  return a;
}

/// A real number goes towards zero, and to 0 if no integer of 64 bits is near.
template <class To, class Number>
QUERN_INLINE To converted(Number number) {
  if constexpr (std::is_same_v<To, bool>) {
    return number != 0;
  } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<Number>) {
    return static_cast<To>(number >= -0x1p63 && number < 0x1p63 ? static_cast<Index>(number) : 0);
  } else if constexpr (std::is_integral_v<Number> && sizeof(To) == 2) {
    return static_cast<To>(static_cast<double>(number));
  } else {
    return static_cast<To>(number);
  }
}

/// Calls `visit(T{})` for the C++ type of any element.
template <class Visit>
QUERN_INLINE void with_any_element(ElementType type, const Visit& visit) {
  // clang-format off
  switch (type) {
    case ElementType::float64: return visit(double{});
    case ElementType::float32: return visit(float{});
    case ElementType::float16: return visit(float16{});
    case ElementType::bfloat16: return visit(bfloat16{});
    case ElementType::boolean: return visit(bool{});
    case ElementType::int32: return visit(std::int32_t{});
    default: return visit(Index{});
  }
  // clang-format on
}

/// Any byte but zero is true.
template <class Number, class T>
QUERN_INLINE Number number_at(const T* element) {
  if constexpr (std::is_same_v<T, bool>) {
    return *reinterpret_cast<const std::uint8_t*>(element) != 0 ? 1 : 0;
  } else if constexpr (sizeof(T) == 2) {
    return converted<Number>(static_cast<float>(*element));
  } else {
    return converted<Number>(*element);
  }
}

}  // namespace quern::detail
QUERN_FORMULAS_END;
