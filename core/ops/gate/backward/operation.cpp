#include "core/runtime/operation.hpp"

#include "core/ops/activate/backward/formula.hpp"
#include "core/ops/gate/backward/formula.hpp"
#include "core/runtime/broadcast_gradients.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

struct GateBackward {
  static constexpr const char* name = "gate_backward";

  Arguments arguments() {
    return {{"x", &x},
            {"g", &g},
            like_result("grad_y", &grad_y, Holds::data, Use::in_place),
            {"activation", &activation},
            like_input("grad_x", &gradients.x, "x", Holds::data, Use::in_place),
            like_input("grad_g", &gradients.g, "g")};
  }

  Dims result_extents(const Checks& /*checks*/) const { return x.extents(); }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    checks.broadcasts({"g", g}, {"x", x});
  }

  void enqueue(const Executor& executor) const {
    if (x.size() == 0) return set_to_zero(executor, gradients.g);
    if (gradients.x && gradients.g && g.size() == x.size()) {
      return detail::enqueue(
          executor,
          GateBackwardProblem{map_of<3, 2>({name}, {x, g, grad_y, *gradients.g, *gradients.x}),
                              activation});
    }
    if (gradients.g) {
      sum_terms(executor, x.extents(), {gradients.g, x.extents(), x},
                [&](const Slab& slab, const MutableTensorRef& terms) {
                  detail::enqueue(executor, slope_map({name}, activation, slab.of(g),
                                                      slab.of(grad_y), slab.of(x), terms));
                });
    }
    if (gradients.x) gate(executor, grad_y, g, *gradients.x, activation);
  }

  TensorRef grad_y = unset();
  TensorRef x = unset();
  TensorRef g = unset();
  GateGradients gradients = {};
  Activation activation = Activation::silu;
};

}  // namespace

void gate_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& x,
                   const TensorRef& g, const GateGradients& gradients, Activation activation) {
  run(executor, GateBackward{grad_y, x, g, gradients, activation});
}

Descriptions describe_gate_backward() { return describe<GateBackward>(); }

}  // namespace quern::detail
