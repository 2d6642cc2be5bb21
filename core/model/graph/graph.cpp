#include "core/model/graph/graph.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/model/graph/build.hpp"
#include "core/model/graph/known.hpp"

namespace quern::detail::model {
namespace {

bool are_same(const Node& a, const Node& b) {
  return a.kind == b.kind && a.type == b.type && a.extents == b.extents &&
         a.operands == b.operands && a.with == b.with &&
         (a.kind != Kind::literal || *a.values == *b.values);
}

/// Of a node whose operands are known. As a literal, each of its values would take memory of its
/// own.
bool changes_with_extents(const Node& node) {
  return node.origin.follows_extents || node.kind == Kind::iota ||
         std::ranges::any_of(node.operands, [](Value operand) {
           return unexpanded(operand)->kind > Kind::literal;
         });
}

}  // namespace

void Graph::count_work(Index nodes) {
  requests_ += nodes;
  require(requests_ <= most_nodes, "the model unrolls into more than ", most_nodes, " steps");
}

Value Graph::add(Node node) {
  count_work(1 + (node.values ? std::ssize(*node.values) / 32 : 0));
  const Index size = count_of(node.extents);
  node.graph = this;
  node.origin = origin;

  const bool is_made = node.kind > Kind::literal && node.kind != Kind::alias && !is_call(node.kind);
  if (is_made && size == 0) return literal(*this, node.type, node.extents, {});
  if (is_made && size <= most_known) {
    std::optional<Words> words = folded(node);
    if (words && (size == 1 || !changes_with_extents(node)))
      return literal(*this, node.type, node.extents, std::move(*words));
    if (words) {
      count_work(size / 32);
      node.values = std::make_shared<const Words>(std::move(*words));
    }
  }

  std::uint64_t hash = hash_of(node, 0);
  for (const Value operand : node.operands) hash = mixed(hash, operand ? operand->id : -1);
  for (auto [same, end] = by_hash_.equal_range(hash); same != end; ++same) {
    if (are_same(*same->second, node)) return same->second;
  }
  node.id = this->size();
  return by_hash_.emplace(hash, Value(&nodes_.emplace_back(std::move(node))))->second;
}

Index checked_product(Index a, Index b) {
  Index product = 0;
  require(!__builtin_mul_overflow(a, b, &product) && product <= most_elements &&
              product >= -most_elements,
          a, " times ", b, " is beyond 2^48");
  return product;
}

Index count_of(const Dims& extents) {
  Index bound = 1;
  Index count = 1;
  for (const Index extent : extents) {
    require(extent >= 0, "the extents ", extents, " have a negative one");
    require(!__builtin_mul_overflow(bound, max(extent, 1), &bound) && bound <= most_elements,
            "the extents ", extents, " have more than 2^48 elements");
    count *= extent;
  }
  return count;
}

std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
  return (hash ^ hash >> 29) + 1;
}

std::uint64_t hash_of(const Node& node, std::uint64_t seed) {
  std::uint64_t hash = mixed(0, seed);
  const auto take = [&](auto... words) {
    ((hash = mixed(hash, static_cast<std::uint64_t>(words))), ...);
  };
  const Parameters& with = node.with;
  take(node.kind, node.type, node.extents.size(), with.op, with.reduction, with.dim, with.index,
       with.step, Word::of(with.factor).bits, with.activation, with.is_log);
  for (const Index extent : node.extents) take(extent);
  for (const Index dim : with.order) take(dim);
  if (node.kind == Kind::literal) {
    for (const Word word : *node.values) take(word.bits);
  }
  return hash;
}

void print(std::ostream& stream, Value value) {
  stream << (value ? text(value->type, ' ', value->extents) : "nothing");
}

}  // namespace quern::detail::model
