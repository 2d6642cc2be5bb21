#include "core/src/softmax/problem.hpp"

#include "core/src/canonical.hpp"
#include "core/src/checks.hpp"
#include "core/src/dispatch.hpp"

namespace quern::detail {

void check_softmax(Memory memory, const TensorRef& x, const TensorRef& y,
                   const SoftmaxOptions& options) {
  const Checks checks("softmax");
  const Named input{"x", x};
  const Named output{"y", y};
  checks.data(memory, {input, output});
  checks.rank(input, 1);
  if (options.dim < -x.rank() || options.dim >= x.rank()) {
    checks.fail("dim = ", options.dim, " is not a dimension of ", input);
  }
  checks.extents(output, x.extents(), {input});
  checks.separate_or_same(output, input);
}

void softmax(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
             const SoftmaxOptions& options) {
  check_softmax(executor.memory, x, y, options);
  if (y.size() == 0) return;
  const int dim = options.dim < 0 ? options.dim : options.dim - x.rank();
  enqueue(executor, SoftmaxProblem{lines_of(x, y, dim)});
}

}  // namespace quern::detail
