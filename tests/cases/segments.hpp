// Problems of gather and scatter_add. Their tensors are x, the indices, and y.
#pragma once

#include "tests/harness/problem.hpp"

namespace quern::test {

Problem gather_problem(ElementType type, const Values& x, const Values& indices,
                       ElementType index_type = ElementType::int64);

Problem scatter_problem(ElementType type, const Values& x, const Values& indices, const Values& y,
                        ElementType index_type = ElementType::int64);

/// Of random values onto a table of these extents.
Problem random_scatter(ElementType type, const Values& indices, const Dims& table,
                       ElementType index_type = ElementType::int64);

}  // namespace quern::test
