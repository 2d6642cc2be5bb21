#include "core/src/transpose/problem.hpp"

#include "core/src/canonical.hpp"
#include "core/src/checks.hpp"
#include "core/src/dispatch.hpp"

namespace quern::detail {

Dims transpose_extents(const TensorRef& x) {
  Checks("transpose").rank({"x", x}, 2);
  return transposed(x).extents();
}

void check_transpose(Memory memory, const TensorRef& x, const TensorRef& y) {
  const Checks checks("transpose");
  const Named input{"x", x};
  const Named output{"y", y};
  checks.data(memory, {input, output});
  checks.extents(output, transpose_extents(x), {input});
  checks.separate(output, {input});
}

void transpose(const Executor& executor, const TensorRef& x, const MutableTensorRef& y) {
  check_transpose(executor.memory, x, y);
  if (y.size() == 0) return;
  enqueue(executor, TransposeProblem{lines_of(transposed(x), y)});
}

}  // namespace quern::detail
