// The derivative of each primitive, written in primitives.
#pragma once

#include <functional>

#include "core/model/graph/graph.hpp"

namespace quern::detail::model {

inline constexpr int most_parts = 5;

using IsWanted = std::function<bool(std::size_t operand)>;

/// The gradients of a node's first operands, from its own or from those of a call's `most_parts`
/// parts. One that is absent is zero. The reverse pass itself sees to slices and parts.
Values operand_gradients(Value node, const Values& upstream, const IsWanted& is_wanted);

/// That of one operand of the map `y`, whose own is `g`, before it is summed over a broadcast.
Value map_gradient(Value y, std::size_t operand, Value g);

}  // namespace quern::detail::model
