// The rules of all but the maps. A fused backward call is differentiated through its unfused form,
// except attention's, which has a kernel for that.
#include "core/model/derivatives/rules.hpp"

#include "core/model/derivatives/reverse.hpp"
#include "core/model/graph/build.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail::model {
namespace {

/// The gradients of the first `count` operands, if the node computed `definition` of them. They go
/// in as aliases, as one may be a function of another.
template <class Definition>
Values through(Value node, std::size_t count, const Values& upstream,
               const Definition& definition) {
  Values inputs(count);
  for (std::size_t i = 0; i < count; ++i)
    inputs[i] = node.operand(i) ? alias(node.operand(i)) : Value();
  return pull_back(definition(inputs), upstream, inputs);
}

Values unfused_softmax_backward(const Parameters& with, Value x, Value g) {
  const Value p = softmax(x, with.dim);
  const auto sum = [&](Value terms) { return fold(Op::add, terms, {with.dim}); };
  return {with.is_log ? g - p * sum(g) : p * (g - sum(g * p))};
}

Values unfused_norm_backward(const Parameters& with, Value x, Value weight, Value bias, Value g) {
  const auto centred = [&](Value row) { return with.is_centred ? row - mean(row, {-1}) : row; };
  const Value deviation = centred(x);
  const Value spread = unary(Op::sqrt, mean(deviation * deviation, {-1}) + with.factor);
  const Value normed = deviation / spread;
  const Value scaled = weight ? g * weight : g;
  return {(centred(scaled) - normed * mean(scaled * normed, {-1})) / spread,
          weight ? sum_to(g * normed, weight->extents) : weight,
          bias ? sum_to(g, bias->extents) : bias};
}

/// The parts of a backward call, which are like its first `count` operands.
Values parts_like_operands(Value backward, int count) {
  Values parts(count);
  for (int i = 0; i < count; ++i) {
    if (const Value like = backward.operand(i))
      parts[i] = part(backward, i, like->type, like->extents);
  }
  return parts;
}

Values norm_rule(Value node, Value g) {
  const Value x = node.operand(0);
  const auto statistic = [&](int index) {
    return part(node, index, real_type_of(x->type), with_extent(x->extents, -1, 1));
  };
  Values operands = node->operands;
  operands.insert(operands.end(),
                  {g, node->with.is_centred ? statistic(1) : Value(), statistic(2)});
  return parts_like_operands(call(Kind::norm_backward, operands, node->with), 3);
}

Values attention_rule(Value node, Value g) {
  Values operands = node->operands;
  operands.insert(operands.end(), {g, part(node, 0, g->type, g->extents),
                                   part(node, 1, real_type_of(g->type), without_last(g->extents))});
  return parts_like_operands(call(Kind::attention_backward, operands, node->with), 4);
}

/// The double backward takes float at least.
Values attention_backward_rule(Value node, const Values& tangents) {
  constexpr int mask = 4;
  constexpr int grad_out = 5;
  const ElementType real = real_type_of(node->type);
  Values operands(node->operands.begin(), node->operands.begin() + grad_out + 1);
  operands.insert(operands.end(), tangents.begin(), tangents.begin() + mask);
  for (Value& operand : operands) {
    if (operand && is_floating(operand->type)) operand = cast(operand, real);
  }
  const Value twice = call(Kind::attention_double_backward, operands, node->with);
  Values gradients = parts_like_operands(twice, mask);
  gradients.insert(gradients.end(),
                   {Value(), part(twice, mask, real, operands[grad_out]->extents)});
  for (Value& gradient : gradients) gradient = gradient ? cast(gradient, node->type) : gradient;
  return gradients;
}

/// Columns of a product that only go to constant pieces are left out of it.
Values concat_rule(Value y, Value g, const IsWanted& is_wanted) {
  const int dim = y->with.dim;
  Index wanted = 0;
  for (std::size_t i = 0; i < y->operands.size(); ++i)
    wanted += is_wanted(i) ? y.operand(i).extent(dim) : 0;
  const bool narrows = g.is(Kind::matmul) && dim == y.rank() - 1 && wanted < y.extent(dim);
  Values pieces;
  for (Index first = 0; const Value piece : y->operands) {
    const Index count = piece.extent(dim);
    pieces.push_back(narrows ? matmul(g.operand(0), slice(g.operand(1), -1, first, count))
                             : slice(g, dim, first, count));
    first += count;
  }
  return pieces;
}

Value reduce_rule(Value y, Value g) {
  const Value x = y.operand(0);
  const int dim = y->with.dim;
  if (y->with.reduction == Reduction::sum) return expand(g, x->extents);
  if (y->with.reduction == Reduction::mean) return expand(g / x.extent(dim), x->extents);
  const Value is_largest = either(equal(x, y), is_nan(x));
  const Value ties = fold(Op::add, cast(is_largest, real_type_of(x->type)), {dim});
  return where(is_largest, cast(cast(g, ties->type) / ties, x->type), 0);
}

/// A factor that all batches share takes them as further depth.
Value matmul_rule(Value y, bool of_left, Value g) {
  const Value a = y.operand(0);
  const Value b = y.operand(1);
  if (of_left) return sum_to(matmul(g, transpose(b)), a->extents);
  if (b.rank() > 2) return sum_to(matmul(transpose(a), g), b->extents);
  return matmul(transpose(as_matrix(a, a.rank() - 1)), as_matrix(g, g.rank() - 1));
}

/// Equal extremes share the gradient.
Values scatter_rule(Value y, Value g) {
  const Value table = y.operand(0);
  const Value indices = y.operand(1);
  const Value list = y.operand(2);
  if (y->with.op == Op::add) return {g, {}, gather(g, indices)};
  require(y->with.op != Op::multiply, "a scatter that multiplies has no gradient");
  const Value stays = cast(equal(table, y), y->type);
  const Value wins = cast(equal(list, gather(y, indices)), y->type);
  const Value share = g / scatter(Op::add, stays, indices, wins);
  return {stays * share, {}, wins * gather(share, indices)};
}

}  // namespace

Values operand_gradients(Value node, const Values& upstream, const IsWanted& is_wanted) {
  const Parameters& with = node->with;
  const Value x = node.operand(0);
  const Value g = upstream[0];
  const auto for_each_wanted = [&](const auto& gradient_of) {
    Values gradients(node->operands.size());
    for (std::size_t i = 0; i < gradients.size(); ++i)
      gradients[i] = is_wanted(i) ? gradient_of(i) : Value();
    return gradients;
  };
  switch (node->kind) {
    case Kind::map:
      return for_each_wanted([&](std::size_t i) {
        const Value terms = map_gradient(node, i, g);
        return terms ? sum_to(expand(terms, node->extents), node.operand(i)->extents) : terms;
      });
    case Kind::concat:
      return concat_rule(node, g, is_wanted);
    case Kind::reduce:
      return {reduce_rule(node, g)};
    case Kind::matmul:
      return for_each_wanted([&](std::size_t i) { return matmul_rule(node, i == 0, g); });
    case Kind::softmax:
      return {node->graph->add({Kind::softmax_backward, x->type, x->extents, {x, g}, with})};
    case Kind::gather:
      return {scatter(Op::add, filled(x, 0), node.operand(1), g)};
    case Kind::scatter:
      return scatter_rule(node, g);
    case Kind::softmax_backward:
      return through(node, 2, upstream, [&](const Values& in) {
        return unfused_softmax_backward(with, in[0], in[1]);
      });
    case Kind::reshape:
      return {reshape(g, x->extents)};
    case Kind::permute:
      return {permute(g, inverse(with.order))};
    case Kind::expand:
      return {sum_to(g, x->extents)};
    case Kind::alias:
      return {g};
    case Kind::norm:
      return norm_rule(node, g);
    case Kind::norm_backward:
      return through(node, 4, upstream, [&](const Values& in) {
        return unfused_norm_backward(with, in[0], in[1], in[2], in[3]);
      });
    case Kind::attention:
      return attention_rule(node, g);
    case Kind::attention_backward:
      return attention_backward_rule(node, upstream);
    default:
      fail("attention has no third derivative");
  }
}

}  // namespace quern::detail::model
