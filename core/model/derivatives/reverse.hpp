// Reverse mode. A gradient is further nodes of the same graph, so it can be taken again.
#pragma once

#include "core/model/graph/graph.hpp"

namespace quern::detail::model {

/// For each of the `inputs`, the gradient of the sum of `outputs[i] * upstream[i]`. An upstream
/// gradient that is absent is zero, and an absent input has no gradient.
Values pull_back(const Values& outputs, const Values& upstream, const Values& inputs);

}  // namespace quern::detail::model
