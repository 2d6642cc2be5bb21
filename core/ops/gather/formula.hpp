// y[i] = x[indices[i]], over segments: x is the table, and y the list.
#pragma once

#include "core/patterns/segments/problem.hpp"

namespace quern::detail {

using GatherProblem = Gathering;

}  // namespace quern::detail
