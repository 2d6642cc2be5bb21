#include "core/model/graph/patterns.hpp"

#include <cmath>
#include <numbers>

#include "core/model/graph/build.hpp"
#include "core/model/graph/known.hpp"

namespace quern::detail::model {
namespace {

/// Whether a file would hold `exact` as `number`. Networks give such constants to float's digits.
bool is_about(double number, double exact, ElementType type) {
  return std::abs(number - exact) <= (size_of(type) == 2 ? 4e-3 : 2e-7) * std::abs(exact);
}

/// A number times some factors.
struct Product {
  explicit Product(Value value, int depth = 4) { take(value, depth); }

  void take(Value value, int depth) {
    if (const std::optional<double> number = uniform_number(value)) {
      coefficient *= *number;
    } else if (depth > 0 && value.is(Op::multiply)) {
      for (const Value operand : value->operands) take(operand, depth - 1);
    } else if (depth > 0 && value.is(Op::divide) && uniform_number(value.operand(1))) {
      coefficient /= *uniform_number(value.operand(1));
      take(value.operand(0), depth - 1);
    } else {
      factors.push_back(value);
    }
  }

  bool is(double number, const Values& others) const {
    return factors == others && is_about(coefficient, number, others[0]->type);
  }

  double coefficient = 1;
  Values factors;
};

/// What `match(a, b)` gives for the first order of the two in which it gives anything.
template <class Match>
Value in_either_order(const Values& two, const Match& match) {
  const Value result = match(two[0], two[1]);
  return result ? result : match(two[1], two[0]);
}

/// The `x` of `1 + x`.
Value less_one(Value sum) {
  if (!sum.is(Op::add)) return {};
  return in_either_order(sum->operands,
                         [](Value one, Value x) { return uniform_number(one) == 1 ? x : Value(); });
}

Value argument_of(Value value, Activation activation) {
  return value.is(Op::activate) && value->with.activation == activation ? value.operand(0)
                                                                        : Value();
}

bool is_argument_of_gelu_tanh(Value argument, Value x) {
  const Product outer(argument);
  if (outer.factors.size() != 1 || !outer.factors[0].is(Op::add)) return false;
  const Value sum = outer.factors[0];
  const Value cubic = sum.operand(sum.operand(0) == x ? 1 : 0);
  return outer.is(std::numbers::sqrt2 * std::numbers::inv_sqrtpi, {sum}) &&
         (sum.operand(0) == x || sum.operand(1) == x) && Product(cubic).is(0.044715, {x, x, x});
}

/// Of `x * gate`, times a coefficient.
Value recognise_activation(double coefficient, Value x, Value gate) {
  if (coefficient == 1 && argument_of(gate, Activation::sigmoid) == x)
    return activate(x, Activation::silu);
  const Value curve = less_one(gate);
  if (coefficient != 0.5 || !curve) return {};
  if (curve.is(Op::erf) && Product(curve.operand(0)).is(1 / std::numbers::sqrt2, {x}))
    return activate(x, Activation::gelu);
  const Value argument = argument_of(curve, Activation::tanh);
  return argument && is_argument_of_gelu_tanh(argument, x) ? activate(x, Activation::gelu_tanh)
                                                           : Value();
}

/// What `value` is the mean of, over the last dimension.
Value averaged(Value value) {
  const bool is_mean = value.is(Kind::reduce) && value->with.reduction == Reduction::mean &&
                       value->with.dim == value.rank() - 1;
  return is_mean ? value.operand(0) : Value();
}

/// Of `deviation / spread`.
Value recognise_norm(Value deviation, Value spread) {
  if (!spread.is(Op::sqrt) || !spread.operand(0).is(Op::add)) return {};
  return in_either_order(spread.operand(0)->operands, [&](Value variance, Value guard) -> Value {
    const Value squares = averaged(variance);
    const double eps = uniform_number(guard).value_or(-1);
    if (!squares.is(Op::multiply) || squares->operands != Values{deviation, deviation}) return {};
    if (std::isnan(eps) || eps < 0 || eps > 1) return {};
    const Value x = deviation.operand(0);
    const bool is_centred = deviation.is(Op::subtract) && averaged(deviation.operand(1)) == x;
    return norm(is_centred ? x : deviation, {}, {}, eps, is_centred);
  });
}

/// Of `terms / sum`, or of `terms - log(sum)`.
Value recognise_softmax(Value terms, Value sum, bool is_log) {
  const auto reduces = [](Value value, Reduction reduction) {
    return value.is(Kind::reduce) && value->with.reduction == reduction;
  };
  if (!reduces(sum, Reduction::sum) || !sum.operand(0).is(Op::exp)) return {};
  const Value shifted = sum.operand(0).operand(0);
  if (terms != (is_log ? shifted : sum.operand(0)) || !shifted.is(Op::subtract)) return {};
  const Value largest = shifted.operand(1);
  if (!reduces(largest, Reduction::max) || largest.operand(0) != shifted.operand(0) ||
      largest->with.dim != sum->with.dim) {
    return {};
  }
  return softmax(shifted.operand(0), sum->with.dim, is_log);
}

/// Of a norm times or plus a row, which becomes its weight or its bias.
Value recognise_affine(Op op, Value y, Value row) {
  if (!y.is(Kind::part) || y->with.index != 0 || !y.operand(0).is(Kind::norm)) return {};
  const Value normed = y.operand(0);
  const bool is_row = row.rank() > 0 && row.size() == y.extent(-1) && row.size() == row.extent(-1);
  const bool is_weight = op == Op::multiply;
  if (!is_row || normed.operand(2) || (is_weight && normed.operand(1))) return {};
  row = reshape(row, {row.size()});
  return norm(normed.operand(0), is_weight ? row : normed.operand(1), is_weight ? Value() : row,
              normed->with.factor, normed->with.is_centred);
}

/// `value` without a number that multiplies it, which goes into `scale`.
Value unscaled(Value value, double& scale) {
  const Product product(value, 2);
  if (product.factors.size() != 1 || product.factors[0]->extents != value->extents) return value;
  scale *= product.coefficient;
  return product.factors[0];
}

/// PyTorch transposes keys of rank 4 by way of rank 3.
Value untransposed(Value keys) {
  const Value swapped = keys.operand(0);
  if (keys.is(Kind::reshape) && swapped.is(Kind::permute) && swapped->with.order == Dims{0, 2, 1} &&
      trailing(swapped->extents, 1) == trailing(keys->extents, keys.rank() - 2)) {
    const Dims extents = with_extent(keys->extents, -2, keys.extent(-1));
    return reshape(swapped.operand(0), with_extent(extents, -1, keys.extent(-2)));
  }
  return transpose(keys);
}

/// Of `softmax(scores) v`, where the scores still hold the steps that have not been taken off.
Value attention_over(Value scores, Value v, Value bias, Value mask) {
  const Dims& extents = scores->extents;
  if (scores.is(Op::select) && !mask) {
    const bool hides = uniform_number(scores.operand(1)) == -infinity<double>;
    const Value visible = scores.operand(hides ? 2 : 1);
    if (!hides && uniform_number(scores.operand(2)) != -infinity<double>) return {};
    if (visible->extents != extents) return {};
    return attention_over(visible, v, bias,
                          hides ? negation(scores.operand(0)) : scores.operand(0));
  }
  if (scores.is(Op::add) && !bias) {
    return in_either_order(scores->operands, [&](Value rest, Value term) {
      return rest->extents == extents ? attention_over(rest, v, term, mask) : Value();
    });
  }
  double scale = 1;
  const Value product = unscaled(scores, scale);
  if (!product.is(Kind::matmul)) return {};
  const Value q = unscaled(product.operand(0), scale);
  const Value k = untransposed(unscaled(product.operand(1), scale));
  const Dims batch = leading(extents, extents.size() - 2);
  for (const Value heads : {q, k, v}) {
    if (leading(heads->extents, heads.rank() - 2) != batch || heads.extent(-1) > most_head_dim ||
        heads.size() == 0) {
      return {};
    }
  }
  if (!std::isfinite(static_cast<float>(scale))) return {};
  return reshape(
      attention(with_rank(q, 4), with_rank(k, 4), with_rank(v, 4), bias, mask, {.factor = scale}),
      with_extent(extents, -1, v.extent(-1)));
}

}  // namespace

Value recognise_map(Value map) {
  // As in atan2, whose slope is finite where the quotient is not.
  if (map.is(Op::atan) && map.operand(0).is(Op::divide))
    return model::map(Op::atan_of_quotient, map.operand(0)->operands);
  if (map.is(Op::divide)) {
    if (const Value fused = recognise_norm(map.operand(0), map.operand(1))) return fused;
    if (const Value fused = recognise_softmax(map.operand(0), map.operand(1), false)) return fused;
  }
  if (map.is(Op::subtract) && map.operand(1).is(Op::log))
    return recognise_softmax(map.operand(0), map.operand(1).operand(0), true);
  if (map.is(Op::multiply) || map.is(Op::add)) {
    const Value fused = in_either_order(map->operands, [&](Value a, Value b) {
      if (map.is(Op::multiply) && b.is(Op::divide) && uniform_number(b.operand(0)) == 1)
        return recognise_norm(a, b.operand(1));
      return recognise_affine(map->with.op, a, b);
    });
    if (fused) return fused;
  }
  if (!map.is(Op::multiply) && !map.is(Op::divide)) return {};
  for (const int depth : {1, 2}) {
    const Product product(map, depth);
    if (product.factors.size() != 2) continue;
    const Value fused = in_either_order(product.factors, [&](Value x, Value gate) {
      return recognise_activation(product.coefficient, x, gate);
    });
    if (fused) return fused;
  }
  return {};
}

Value recognise_attention(Value weights, Value v) {
  // PyTorch zeroes the rows that see no key, as the fused kernels do.
  if (weights.is(Op::select) && uniform_number(weights.operand(1)) == 0 &&
      weights.operand(0) == is_nan(weights.operand(2))) {
    weights = weights.operand(2);
  }
  if (!weights.is(Kind::softmax) || weights->with.is_log || weights.rank() > 4 ||
      weights->with.dim != weights.rank() - 1) {
    return {};
  }
  return attention_over(weights.operand(0), v, {}, {});
}

}  // namespace quern::detail::model
