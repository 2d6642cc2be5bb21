// From a graph to a plan: where each value lies, and the steps that put it there.
#pragma once

#include <functional>
#include <vector>

#include "core/model/graph/graph.hpp"
#include "core/model/plan/plan.hpp"

namespace quern::detail::model {

/// What a plan needs to know of all that lies outside its arena.
struct Surroundings {
  /// Of the caller's buffers: the graph's inputs, and then the outputs.
  std::vector<Dims> strides;
  /// Of a weight or a literal, which is row-major.
  std::function<const void*(Value)> address_of;
  Precision precision;
};

/// It fuses some of the graph's nodes.
Plan schedule(Graph& graph, const Values& outputs, const Surroundings& surroundings);

}  // namespace quern::detail::model
