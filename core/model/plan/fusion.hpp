// Which nodes a plan computes, and which of those share a kernel.
#pragma once

#include <vector>

#include "core/model/graph/graph.hpp"

namespace quern::detail::model {

/// For each node, how often the outputs and the nodes that they need read it.
std::vector<int> count_uses(const Graph& graph, const Values& outputs);

/// Moves scales, sums and activations into the products before them.
void fuse_into_products(Graph& graph, const Values& outputs);

/// The maps that are not stored, as the programs of those that read them compute them.
class Chains {
 public:
  Chains(const Graph& graph, const Values& outputs, const std::vector<int>& uses);

  bool is_inlined(Value node) const { return links_[node->id].is_inlined; }

  /// float32, float64 or int64: what the program that ends in this map computes in.
  ElementType arithmetic_of(Value node) const {
    return links_[node->id].arithmetic.value_or(ElementType::float32);
  }

 private:
  struct Link {
    bool is_inlined = false;
    std::optional<ElementType> arithmetic;  ///< any will do for logic alone
    int inputs = 0;                         ///< at most, as are the values
    int values = 1;
  };

  void join_operands(Value map);

  std::vector<Link> links_;
};

}  // namespace quern::detail::model
