// The gradient of a gather is a scatter-add into zeros.
#include "core/runtime/operation.hpp"

#include "core/patterns/segments/problem.hpp"
#include "core/runtime/broadcast_gradients.hpp"
#include "core/runtime/errands.hpp"

namespace quern::detail {
namespace {

struct GatherBackward {
  static constexpr const char* name = "gather_backward";

  Arguments arguments() {
    return {{"grad_y", &grad_y}, {"indices", &indices, Holds::integers}, {"grad_x", &gradients.x}};
  }

  Dims result_extents(const Checks& /*checks*/) const {
    return gradients.x ? gradients.x->extents() : Dims();
  }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    if (!gradients.x) return;
    const Named others[] = {{"grad_x", *gradients.x}, {"indices", indices}};
    checks.extents({"grad_y", grad_y}, list_extents(checks, others[0], others[1]), others);
    check_has_rows(checks, others[0], others[1]);
  }

  void enqueue(const Executor& executor) const {
    const IndexRange range{name, {"indices", indices}, gradients.x->extent(0)};
    run_errand_on(executor, CheckIndices{&range});
    set_to_zero(executor, gradients.x);
    scatter_add(executor, grad_y, indices, *gradients.x);
  }

  TensorRef grad_y = unset();
  TensorRef indices = unset();
  Gradients gradients = {};
};

}  // namespace

void gather_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& indices,
                     const Gradients& gradients) {
  run(executor, GatherBackward{grad_y, indices, gradients});
}

Descriptions describe_gather_backward() { return describe<GatherBackward>(); }

}  // namespace quern::detail
