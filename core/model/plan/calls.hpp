// From a node to the call of the library that computes it.
#pragma once

#include "core/model/graph/graph.hpp"
#include "core/model/plan/plan.hpp"

namespace quern::detail::model {

/// How many results the node's call has room for.
int results_of(Kind kind);

/// `tensors` are the places of the node's operands, and then of its results, some of which may be
/// absent. A scatter's table, and a product's residual if that is absent here, are already in the
/// result.
Step call_step(Value node, std::vector<Place> tensors, Precision precision);

}  // namespace quern::detail::model
