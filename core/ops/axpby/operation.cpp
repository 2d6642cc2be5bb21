#include "core/runtime/operation.hpp"

#include "core/ops/axpby/formula.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

struct Axpby {
  static constexpr const char* name = "axpby";

  Arguments arguments() {
    return {{"alpha", &alpha},
            {"x", &x, Holds::data, Use::in_place},
            {"beta", &beta},
            {"y", &y, Holds::data, Use::updated}};
  }

  Dims result_extents(const Checks& /*checks*/) const { return y.extents(); }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    checks.broadcasts({"x", x}, {"y", y});
  }

  void enqueue(const Executor& executor) const {
    detail::enqueue(executor, AxpbyProblem{map_of<1, 1>({name}, {x, y}), alpha, beta});
  }

  double alpha = 0;
  TensorRef x = unset();
  double beta = 0;
  MutableTensorRef y = unset();
};

}  // namespace

void axpby(const Executor& executor, double alpha, const TensorRef& x, double beta,
           const MutableTensorRef& y) {
  run(executor, Axpby{alpha, x, beta, y});
}

Descriptions describe_axpby() { return describe<Axpby>(); }

}  // namespace quern::detail
