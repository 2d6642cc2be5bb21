#include "core/ops/permute/problem.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/checks.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

void check_copy(const Checks& checks, Memory memory, const TensorRef& x, const TensorRef& y,
                const Dims& extents) {
  const Named input{"x", x};
  const Named output{"y", y};
  checks.data(memory, {input, output});
  checks.extents(output, extents, {input});
  checks.separate(output, {input});
}

}  // namespace

Dims transpose_extents(const TensorRef& x) {
  Checks("transpose").rank({"x", x}, 2);
  return transposed(x).extents();
}

Dims permute_extents(const TensorRef& x, const Dims& order) {
  Checks("permute").permutation(order, {"x", x});
  return permuted(x, order).extents();
}

void check_transpose(Memory memory, const TensorRef& x, const TensorRef& y) {
  check_copy(Checks("transpose"), memory, x, y, transpose_extents(x));
}

void check_permute(Memory memory, const TensorRef& x, const TensorRef& y, const Dims& order) {
  check_copy(Checks("permute"), memory, x, y, permute_extents(x, order));
}

void transpose(const Executor& executor, const TensorRef& x, const MutableTensorRef& y) {
  check_transpose(executor.memory, x, y);
  if (y.size() > 0) enqueue(executor, PermuteProblem{lines_of(transposed(x), y), {"transpose"}});
}

void permute(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
             const Dims& order) {
  check_permute(executor.memory, x, y, order);
  if (y.size() > 0) enqueue(executor, PermuteProblem{lines_of(permuted(x, order), y), {"permute"}});
}

}  // namespace quern::detail
