// Maps. Each is computed before a broadcast rather than after it.
#include <cmath>

#include "core/model/graph/build.hpp"
#include "core/model/graph/known.hpp"
#include "core/model/graph/patterns.hpp"

namespace quern::detail::model {
namespace {

ElementType checked_type(Op op, const Values& operands) {
  const ElementType type = operands.back()->type;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const ElementType wanted = op == Op::select && i == 0 ? ElementType::boolean : type;
    require(operands[i]->type == wanted, operands[i], " must hold ", wanted);
  }
  require(is_floating(type) || op <= Op::power, operands[0], " must hold a floating type");
  require(type != ElementType::boolean || (op >= Op::minimum && op <= Op::select), operands[0],
          " must hold numbers");
  return op >= Op::equal && op <= Op::less_equal ? ElementType::boolean : type;
}

/// The same value in fewer or cheaper steps, if there is such a form.
Value simplified(Op op, Value a, Value b, Value c) {
  const double first = uniform_number(a).value_or(not_a_number<double>);
  const double second = uniform_number(b).value_or(not_a_number<double>);
  if (op == Op::select && !std::isnan(first)) return first != 0 ? b : c;
  if ((op == Op::add && first == 0) || (op == Op::multiply && first == 1)) return b;
  if ((op == Op::add || op == Op::subtract) && second == 0) return a;
  if ((op == Op::multiply || op == Op::divide || op == Op::power) && second == 1) return a;
  if (op == Op::power && second == 2) return a * a;
  if (op == Op::power && second == 3) return a * a * a;
  if (op == Op::power && second == 0.5) return unary(Op::sqrt, a);
  if (op == Op::power && second == -0.5) return 1 / unary(Op::sqrt, a);
  return {};
}

}  // namespace

Value map(Op op, Values operands, Activation activation) {
  const ElementType type = checked_type(op, operands);
  Dims extents;
  Dims own;
  for (Value& operand : operands) {
    extents = broadcast(extents, operand->extents);
    operand = unexpanded(operand);
    own = broadcast(own, operand->extents);
  }
  Graph& graph = *operands[0]->graph;
  Node node{Kind::map, type, own, std::move(operands), {.op = op, .activation = activation}};
  const Value draft(&node);
  Value result = simplified(op, draft.operand(0), draft.operand(1), draft.operand(2));
  if (!result && is_floating(type)) result = recognise_map(draft);
  return expand(result ? result : graph.add(std::move(node)), extents);
}

Value combined(Op op, std::span<const Value> terms) {
  const std::size_t half = terms.size() / 2;
  if (half == 0) return terms[0];
  const Value first = combined(op, terms.first(half));
  return binary(op, first, combined(op, terms.subspan(half)));
}

Value widened(Value x) { return is_floating(x->type) ? cast(x, real_type_of(x->type)) : x; }

Value cast(Value x, ElementType type) {
  if (x->type == type) return x;
  if (type == ElementType::boolean) return negation(equal(x, 0));
  const Value source = unexpanded(x);
  return expand(x->graph->add({Kind::map, type, source->extents, {source}}), x->extents);
}

}  // namespace quern::detail::model
