#include "core/runtime/operation.hpp"

#include "core/ops/activate/backward/formula.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

struct ActivateBackward {
  static constexpr const char* name = "activate_backward";

  Arguments arguments() {
    return {{"x", &x},
            like_result("grad_y", &grad_y, Holds::data, Use::in_place),
            {"activation", &activation},
            like_input("grad_x", &gradients.x, "x", Holds::data, Use::in_place)};
  }

  Dims result_extents(const Checks& /*checks*/) const { return x.extents(); }

  static void check(const Checks& /*checks*/, const Dims& /*extents*/) {}

  void enqueue(const Executor& executor) const {
    detail::enqueue(executor, slope_map({name}, activation, x, grad_y, {}, *gradients.x));
  }

  TensorRef grad_y = unset();
  TensorRef x = unset();
  Gradients gradients = {};
  Activation activation = Activation::none;
};

}  // namespace

void activate_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& x,
                       const Gradients& gradients, Activation activation) {
  run(executor, ActivateBackward{grad_y, x, gradients, activation});
}

Descriptions describe_activate_backward() { return describe<ActivateBackward>(); }

}  // namespace quern::detail
