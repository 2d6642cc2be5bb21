#include "core/runtime/operation.hpp"

#include "core/ops/gate/formula.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

struct Gate {
  static constexpr const char* name = "gate";
  static constexpr bool keeps_layout = true;

  Arguments arguments() {
    return {{"x", &x, Holds::data, Use::in_place},
            {"g", &g, Holds::data, Use::in_place},
            {"activation", &activation},
            {"y", &y, Holds::data, Use::in_place}};
  }

  Dims result_extents(const Checks& /*checks*/) const { return x.extents(); }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    checks.broadcasts({"g", g}, {"x", x});
  }

  void enqueue(const Executor& executor) const {
    detail::enqueue(executor, GateProblem{map_of<2, 1>({name}, {x, g, y}), activation});
  }

  TensorRef x = unset();
  TensorRef g = unset();
  MutableTensorRef y = unset();
  Activation activation = Activation::silu;
};

}  // namespace

void gate(const Executor& executor, const TensorRef& x, const TensorRef& g,
          const MutableTensorRef& y, Activation activation) {
  run(executor, Gate{x, g, y, activation});
}

Descriptions describe_gate() { return describe<Gate>(); }

}  // namespace quern::detail
