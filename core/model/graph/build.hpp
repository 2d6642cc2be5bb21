// Array operations that add to their operands' graph. Each checks types and extents, and throws
// `std::invalid_argument`. A dimension may be negative, and then counts from the last.
#pragma once

#include <concepts>
#include <span>

#include "core/model/graph/graph.hpp"

namespace quern::detail::model {

// Constants: shapes.cpp.

Value literal(Graph& graph, ElementType type, const Dims& extents, Words words);
Value integers(Graph& graph, std::span<const Index> values);
Value scalar(Graph& graph, ElementType type, double number);
Value filled(Value like, double number);  ///< with its type and extents
Value iota(Graph& graph, Index count);
Value positions_along(Graph& graph, const Dims& extents, int dim);  ///< 1 in the other dimensions

// Rearrangements: shapes.cpp.

int dimension(Index dim, int rank);
Dims with_extent(Dims extents, int dim, Index extent);
Dims leading(const Dims& extents, int count);
Dims trailing(const Dims& extents, int first);
Dims broadcast(const Dims& a, const Dims& b);
Dims inverse(const Dims& order);

Value reshape(Value x, const Dims& extents);
Value with_rank(Value x, int rank);  ///< by leading extents of 1
Value unsqueeze(Value x, Index dim);
Value squeeze(Value x, Index dim);
Value as_matrix(Value x, int first_col);  ///< the dimensions before that one make its rows
Value permute(Value x, const Dims& order);
Value transpose(Value x);  ///< the last two dimensions
Value move_dimension(Value x, Index from, Index to);
Value slice(Value x, Index dim, Index first, Index count, Index step = 1);
Value select_at(Value x, Index dim, Index index);  ///< without that dimension
Value flip(Value x, Index dim);
Value expand(Value x, const Dims& extents);
Value unexpanded(Value x);  ///< of the same rank, and broadcasts to `x`
Value alias(Value x);
Value concat(const Values& pieces, Index dim);
Value pad(Value x, Index dim, Index before, Index after, Value filler);

// Elementwise arithmetic: arithmetic.cpp.

Value map(Op op, Values operands, Activation activation = Activation::none);
Value combined(Op op, std::span<const Value> terms);  ///< pairwise, and there is at least one
Value cast(Value x, ElementType type);
Value widened(Value x);  ///< to float, if it is of 16 bits

/// A number beside a value takes its type.
template <class T>
concept Operand = std::same_as<T, Value> || std::is_arithmetic_v<T>;

template <class... Types>
concept Operands = (Operand<Types> && ...) && (std::same_as<Types, Value> || ...);

inline Value beside(Value /*other*/, Value value) { return value; }
inline Value beside(Value other, Operand auto number) {
  return scalar(*other->graph, other->type, static_cast<double>(number));
}

template <class A, class B>
requires Operands<A, B> Value binary(Op op, A a, B b) {
  if constexpr (std::same_as<A, Value>) {
    return map(op, {a, beside(a, b)});
  } else {
    return map(op, {beside(b, a), b});
  }
}

// clang-format off
template <class A, class B> requires Operands<A, B>
Value operator+(A a, B b) { return binary(Op::add, a, b); }
template <class A, class B> requires Operands<A, B>
Value operator-(A a, B b) { return binary(Op::subtract, a, b); }
template <class A, class B> requires Operands<A, B>
Value operator*(A a, B b) { return binary(Op::multiply, a, b); }
template <class A, class B> requires Operands<A, B>
Value operator/(A a, B b) { return binary(Op::divide, a, b); }
template <class A, class B> requires Operands<A, B>
Value operator<(A a, B b) { return binary(Op::less, a, b); }
template <class A, class B> requires Operands<A, B>
Value operator<=(A a, B b) { return binary(Op::less_equal, a, b); }
template <class A, class B> requires Operands<A, B>
Value equal(A a, B b) { return binary(Op::equal, a, b); }
// clang-format on

inline Value unary(Op op, Value x) { return map(op, {x}); }
inline Value operator-(Value x) { return unary(Op::negate, x); }
inline Value both(Value a, Value b) { return binary(Op::minimum, a, b); }
inline Value either(Value a, Value b) { return binary(Op::maximum, a, b); }
inline Value negation(Value x) { return equal(x, 0); }
inline Value is_nan(Value x) { return negation(equal(x, x)); }
inline Value activate(Value x, Activation activation) { return map(Op::activate, {x}, activation); }

Value where(Value condition, Value x, Operand auto otherwise) {
  return map(Op::select, {condition, x, beside(x, otherwise)});
}
inline Value where(Value condition, double number, Value otherwise) {
  return where(condition, beside(otherwise, number), otherwise);
}

/// It keeps a NaN, and at a limit the gradient is that of `x`.
Value clamp(Value x, Operand auto low, Operand auto high) {
  const Value raised = where(x < low, beside(x, low), x);
  return where(high < raised, beside(x, high), raised);
}

// Reductions, which keep their dimensions as 1: reductions.cpp.

/// `op` is `add`, `multiply`, `minimum` or `maximum`. The elements may be of any type, or none.
Value fold(Op op, Value x, const Dims& dims);
Value mean(Value x, const Dims& dims);
Value argmax(Value x, Index dim);
Value sum_to(Value x, const Dims& extents);  ///< the transpose of a broadcast

// The library's other operations: calls.cpp.

Value matmul(Value a, Value b);  ///< NumPy's `@`
Value softmax(Value x, Index dim, bool is_log = false);
Value norm(Value x, Value weight, Value bias, double eps, bool is_centred);

inline constexpr Index most_head_dim = 1024;

/// `with` has `factor`, `softcap` and `causal`.
Value attention(Value q, Value k, Value v, Value bias, Value mask, const Parameters& with);

/// Along dimension 0, at indices that are not negative.
Value gather(Value table, Value indices);

/// The same with an operation of `fold`, or with `Op::copy`, by which the last of equal indices
/// wins.
Value scatter(Op op, Value table, Value indices, Value list);

Value call(Kind kind, Values operands, const Parameters& with);
Value part(Value call, int index, ElementType type, const Dims& extents);

}  // namespace quern::detail::model
