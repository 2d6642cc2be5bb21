#include "core/ops/axpby/problem.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/checks.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {

void check_axpby(Memory memory, double alpha, const TensorRef& x, double beta, const TensorRef& y) {
  const Checks checks("axpby");
  const Named input{"x", x};
  const Named output{"y", y};
  checks.data(memory, {input, output});
  checks.broadcasts(input, output);
  checks.factor("alpha", alpha, y.type());
  checks.factor("beta", beta, y.type());
  checks.separate_or_same(output, input);
}

void axpby(const Executor& executor, double alpha, const TensorRef& x, double beta,
           const MutableTensorRef& y) {
  check_axpby(executor.memory, alpha, x, beta, y);
  if (y.size() == 0) return;
  enqueue(executor, AxpbyProblem{lines_of(x, y), alpha, beta});
}

}  // namespace quern::detail
