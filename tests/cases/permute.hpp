// Problems of transpose and permute. Their tensors are x and y.
#pragma once

#include "tests/harness/problem.hpp"

namespace quern::test {

Problem transpose_problem(ElementType type, const Values& x);
Problem permute_problem(ElementType type, const Values& x, const Dims& order);

}  // namespace quern::test
