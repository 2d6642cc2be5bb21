#include "core/src/transpose/problem.hpp"

#include "core/src/canonical.hpp"
#include "core/src/checks.hpp"
#include "core/src/dispatch.hpp"

namespace quern::detail {

void check_transpose(Memory memory, const TensorRef& x, const TensorRef& y) {
  const Checks checks("transpose");
  const Named input{"x", x};
  const Named output{"y", y};
  checks.data(memory, {input, output});
  checks.rank(input, 2);
  checks.extents(output, transposed(x).extents(), {input});
  checks.separate(output, {input});
}

void transpose(const Executor& executor, const TensorRef& x, const MutableTensorRef& y) {
  check_transpose(executor.memory, x, y);
  if (y.size() == 0) return;
  enqueue(executor, TransposeProblem{lines_of(transposed(x), y)});
}

}  // namespace quern::detail
