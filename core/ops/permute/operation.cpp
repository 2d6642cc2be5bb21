#include "core/runtime/operation.hpp"

#include "core/ops/permute/problem.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

struct Transpose {
  static constexpr const char* name = "transpose";

  Arguments arguments() { return {{"x", &x}, {"y", &y}}; }

  Dims result_extents(const Checks& checks) const {
    checks.rank({"x", x}, 2);
    return transposed(x).extents();
  }

  static void check(const Checks& /*checks*/, const Dims& /*extents*/) {}

  void enqueue(const Executor& executor) const {
    detail::enqueue(executor, PermuteProblem{lines_of(transposed(x), y), {name}});
  }

  TensorRef x = unset();
  MutableTensorRef y = unset();
};

struct Permute {
  static constexpr const char* name = "permute";

  Arguments arguments() { return {{"x", &x}, {"order", &order}, {"y", &y}}; }

  Dims result_extents(const Checks& checks) const {
    checks.permutation(order, {"x", x});
    return permuted(x, order).extents();
  }

  static void check(const Checks& /*checks*/, const Dims& /*extents*/) {}

  void enqueue(const Executor& executor) const {
    detail::enqueue(executor, PermuteProblem{lines_of(permuted(x, order), y), {name}});
  }

  TensorRef x = unset();
  MutableTensorRef y = unset();
  Dims order = {};
};

}  // namespace

void transpose(const Executor& executor, const TensorRef& x, const MutableTensorRef& y) {
  run(executor, Transpose{x, y});
}

void permute(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
             const Dims& order) {
  run(executor, Permute{x, y, order});
}

Descriptions describe_permute() { return describe<Transpose, Permute>(); }

}  // namespace quern::detail
