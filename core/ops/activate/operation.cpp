#include "core/runtime/operation.hpp"

#include "core/ops/activate/formula.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

struct Activate {
  static constexpr const char* name = "activate";
  static constexpr bool keeps_layout = true;

  Arguments arguments() {
    return {{"x", &x, Holds::data, Use::in_place},
            {"activation", &activation},
            {"y", &y, Holds::data, Use::in_place}};
  }

  Dims result_extents(const Checks& /*checks*/) const { return x.extents(); }

  static void check(const Checks& /*checks*/, const Dims& /*extents*/) {}

  void enqueue(const Executor& executor) const {
    detail::enqueue(executor, ActivateProblem{map_of<1, 1>({name}, {x, y}), activation});
  }

  TensorRef x = unset();
  MutableTensorRef y = unset();
  Activation activation = Activation::none;
};

}  // namespace

void activate(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
              Activation activation) {
  run(executor, Activate{x, y, activation});
}

Descriptions describe_activate() { return describe<Activate>(); }

}  // namespace quern::detail
