// A map whose formula is known only at run time: a short program of elementwise instructions. It is
// interpreted once for each pack or block, so that memory stays the limit.
#pragma once

#include <cstdint>

#include <quern/options.hpp>

#include "core/patterns/map/problem.hpp"

namespace quern::detail {

/// What an instruction makes of `a`, `b` and `c`. A truth value is 0 or 1.
enum class Op : std::uint8_t {
  immediate,
  position,  ///< in an output of rank 1
  copy,
  negate,
  add,
  subtract,
  multiply,
  divide,
  minimum,
  maximum,
  first_maximum,  ///< the same, but `a` takes all the gradient of a tie
  equal,
  less,
  less_equal,
  select,  ///< `a ? b : c`
  abs,
  sign,
  remainder,  ///< with the sign of `a`
  power,
  // The rest are not for integers.
  floor,
  ceil,
  round,  ///< to even
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  erf,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
  atan_of_quotient,  ///< of `a / b`
  activate,
  slope,  ///< `b` times the activation's derivative at `a`
};

/// An integer or a double, as its context says.
struct Word {
  static Word of(Index integer) { return {integer}; }
  static Word of(double real) { return {__builtin_bit_cast(Index, real)}; }

  template <class Number>
  QUERN_INLINE Number as() const {
    if constexpr (std::is_integral_v<Number>) {
      return bits;
    } else {
      return static_cast<Number>(__builtin_bit_cast(double, bits));
    }
  }

  bool operator==(const Word&) const = default;

  Index bits = 0;
};

/// Its result goes to another register than its operands'.
struct Instruction {
  Op op = Op::copy;
  Activation activation = Activation::none;
  std::uint8_t result = 0;
  std::uint8_t operands[3] = {};
  Word immediate = {};
};

/// Input `i` starts out in register `i`, and the last instruction's result is stored. The output
/// may be the very same tensor as an input.
struct ProgramProblem {
  static constexpr int most_inputs = 7;
  static constexpr int most_values = 22;  ///< inputs and instructions
  static constexpr int output = most_inputs;

  Map<most_inputs, 1> map;
  ElementType type;  ///< of the arithmetic: float, double, or beside `is_integer` double
  bool is_integer = false;
  int inputs = 0;
  int registers = 0;
  int length = 0;
  Instruction instructions[most_values] = {};
};

}  // namespace quern::detail
