// From a graph to a plan: where each value lies, and the steps that put it there.
#pragma once

#include <functional>
#include <vector>

#include "core/model/graph/graph.hpp"
#include "core/model/plan/plan.hpp"

namespace quern::detail::model {

/// How a weight lies: row-major, but the long rows of a matrix begin at whole packs. Matmul would
/// otherwise copy them, or read them in parts, in every run.
Dims strides_of_weight(ElementType type, const Dims& extents);

/// What a plan needs to know of all that lies outside its arena.
struct Surroundings {
  /// Of the caller's buffers: the graph's inputs, and then the outputs.
  std::vector<Dims> strides;
  /// Of a weight, or of a literal, which is row-major.
  std::function<const void*(Value)> address_of;
  Precision precision;
};

/// It fuses some of the graph's nodes.
Plan schedule(Graph& graph, const Values& outputs, const Surroundings& surroundings);

}  // namespace quern::detail::model
