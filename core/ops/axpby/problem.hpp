#pragma once

#include <quern/detail/basic_tensor_ref.hpp>

#include "core/base/layout.hpp"

namespace quern::detail {

struct AxpbyProblem : Lines {
  double alpha;
  double beta;
};

void check_axpby(Memory memory, double alpha, const TensorRef& x, double beta, const TensorRef& y);

}  // namespace quern::detail
