// y[indices[i]] += x[i], over segments: y is the table, and x the list.
#pragma once

#include "core/patterns/segments/problem.hpp"

namespace quern::detail {

using ScatterAddProblem = Scattering;

}  // namespace quern::detail
