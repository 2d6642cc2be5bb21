#include "core/model/plan/fusion.hpp"

#include <cmath>

#include "core/model/graph/known.hpp"

namespace quern::detail::model {
namespace {

/// The product `product` and then `map` as one node, if matmul's epilogue can do that. `other` is
/// the map's other operand.
std::optional<Node> with_epilogue(Value map, Value product, Value other) {
  constexpr int bias = 2;
  constexpr int residual = 3;
  if (product->with.activation != Activation::none || product->extents != map->extents)
    return std::nullopt;
  Node fused = *product;
  fused.id = map->id;
  fused.operands.resize(residual + 1);
  if (map.is(Op::activate)) {
    fused.with.activation = map->with.activation;
    return fused;
  }
  if (map.is(Op::add)) {
    Value& slot =
        fused.operands[other->extents == map->extents && !product.operand(residual) ? residual
                                                                                    : bias];
    if (slot) return std::nullopt;
    slot = other;
    return fused;
  }
  if (!map.is(Op::multiply) || product.operand(bias) || product.operand(residual))
    return std::nullopt;
  fused.with.factor *= uniform_number(other).value_or(0);
  return std::isnormal(static_cast<float>(fused.with.factor)) ? std::optional(fused) : std::nullopt;
}

std::optional<ElementType> own_arithmetic(Value map) {
  const ElementType from = map->operands.back()->type;
  const ElementType to = map->type;
  if (from == ElementType::float64 || to == ElementType::float64) return ElementType::float64;
  if (is_floating(from) || is_floating(to)) return ElementType::float32;
  if (from == ElementType::boolean && to == from) return std::nullopt;
  return ElementType::int64;
}

/// Only a store rounds, or cuts off.
bool loses_digits(Value map) {
  const ElementType from = map.operand(0)->type;
  if (!map.is(Op::copy) || from == ElementType::boolean) return false;
  if (is_floating(from) != is_floating(map->type))
    return is_floating(from) || size_of(map->type) == 2;
  return size_of(map->type) <= size_of(from);
}

}  // namespace

std::vector<int> count_uses(const Graph& graph, const Values& outputs) {
  std::vector<int> uses(graph.size());
  for (const Value output : outputs) ++uses[output->id];
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (uses[id] == 0) continue;
    for (const Value operand : graph.at(id)->operands) {
      if (operand) ++uses[operand->id];
    }
  }
  return uses;
}

void fuse_into_products(Graph& graph, const Values& outputs) {
  const std::vector<int> uses = count_uses(graph, outputs);
  for (int id = 0; id < graph.size(); ++id) {
    const Value map = graph.at(id);
    for (std::size_t i = 0; uses[id] > 0 && map.is(Kind::map) && i < min(map->operands.size(), 2U);
         ++i) {
      const Value product = map.operand(i);
      if (!product.is(Kind::matmul) || uses[product->id] > 1) continue;
      if (auto fused = with_epilogue(map, product, map.operand(1 - i)))
        graph.edit(map) = std::move(*fused);
    }
  }
}

Chains::Chains(const Graph& graph, const Values& outputs, const std::vector<int>& uses)
    : links_(graph.size()) {
  std::vector<bool> is_stored(graph.size());
  std::vector<int> readers(graph.size());
  for (const Value output : outputs) is_stored[output->id] = true;
  for (int id = 0; id < graph.size(); ++id) {
    const Value node = graph.at(id);
    for (std::size_t i = 0; uses[id] > 0 && i < node->operands.size(); ++i) {
      const Value operand = node.operand(i);
      if (!operand) continue;
      if (!node.is(Kind::map) || node.size() != operand.size()) is_stored[operand->id] = true;
      if (i == 0 || operand != node.operand(i - 1)) ++readers[operand->id];
    }
  }
  for (int id = 0; id < graph.size(); ++id) {
    const Value map = graph.at(id);
    if (uses[id] == 0 || !map.is(Kind::map)) continue;
    join_operands(map);
    Link& link = links_[id];
    // Its one input costs each reader no more than its result would.
    const bool is_cheap = link.inputs == 1 && link.values <= 4 &&
                          (map->with.op <= Op::select || map.is(Op::activate));
    link.is_inlined = !is_stored[id] && !loses_digits(map) && (readers[id] == 1 || is_cheap);
  }
}

void Chains::join_operands(Value map) {
  Link& link = links_[map->id];
  link.arithmetic = own_arithmetic(map);
  for (std::size_t i = 0; i < map->operands.size(); ++i) {
    const Value operand = map.operand(i);
    if (i > 0 && operand == map.operand(i - 1)) continue;
    Link& earlier = links_[operand->id];
    const auto later = static_cast<int>(map->operands.size() - 1 - i);
    earlier.is_inlined &=
        (!link.arithmetic || !earlier.arithmetic || link.arithmetic == earlier.arithmetic) &&
        link.inputs + earlier.inputs + later <= ProgramProblem::most_inputs &&
        link.values + earlier.values + later <= ProgramProblem::most_values;
    if (earlier.is_inlined && !link.arithmetic) link.arithmetic = earlier.arithmetic;
    link.inputs += earlier.is_inlined ? earlier.inputs : uniform_word(operand) ? 0 : 1;
    link.values += earlier.is_inlined ? earlier.values : 1;
  }
  link.inputs = max(link.inputs, 1);
}

}  // namespace quern::detail::model
