// Finds the library's fused operations where a network spells them out. A pattern is seen when its
// last node is asked for. The nodes before it stay, and a plan leaves out those that nothing needs.
#pragma once

#include "core/model/graph/graph.hpp"

namespace quern::detail::model {

/// An activation, a softmax or a norm in place of `map`, which is in no graph yet; or none.
Value recognise_map(Value map);

/// Attention in place of the product of these two; or none.
Value recognise_attention(Value weights, Value v);

}  // namespace quern::detail::model
