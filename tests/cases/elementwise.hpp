// Problems of copy, activate and gate.
#pragma once

#include "tests/harness/problem.hpp"

namespace quern::test {

Problem copy_problem(ElementType from, ElementType to, const Values& x, const Dims& extents);
Problem activate_problem(ElementType type, const Values& x, Activation activation);
Problem gate_problem(ElementType type, const Values& x, const Values& g, Activation activation);

}  // namespace quern::test
