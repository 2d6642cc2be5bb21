// The gradient of a scatter-add is a gather.
#include "core/runtime/operation.hpp"

#include "core/ops/gather/formula.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

struct ScatterAddBackward {
  static constexpr const char* name = "scatter_add_backward";

  Arguments arguments() {
    return {{"grad_y", &grad_y}, {"indices", &indices, Holds::integers}, {"grad_x", &gradients.x}};
  }

  Dims result_extents(const Checks& checks) const {
    return list_extents(checks, {"grad_y", grad_y}, {"indices", indices});
  }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    check_has_rows(checks, {"grad_y", grad_y}, {"indices", indices});
  }

  void enqueue(const Executor& executor) const {
    const IndexRange range{name, {"indices", indices}, grad_y.extent(0)};
    detail::enqueue(executor, GatherProblem{segments_of(grad_y, range, *gradients.x)});
  }

  TensorRef grad_y = unset();
  TensorRef indices = unset();
  Gradients gradients = {};
};

}  // namespace

void scatter_add_backward(const Executor& executor, const TensorRef& grad_y,
                          const TensorRef& indices, const Gradients& gradients) {
  run(executor, ScatterAddBackward{grad_y, indices, gradients});
}

Descriptions describe_scatter_add_backward() { return describe<ScatterAddBackward>(); }

}  // namespace quern::detail
