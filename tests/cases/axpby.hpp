// Problems of axpby. Their tensors are x and y.
#pragma once

#include "tests/harness/problem.hpp"

namespace quern::test {

Problem axpby_problem(ElementType type, double alpha, const Values& x, double beta,
                      const Values& y);

}  // namespace quern::test
