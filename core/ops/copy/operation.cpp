#include "core/runtime/operation.hpp"

#include "core/ops/copy/formula.hpp"
#include "core/ops/permute/problem.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

struct Copy {
  static constexpr const char* name = "copy";

  Arguments arguments() { return {{"x", &x}, {"y", &y, Holds::floating, Use::given}}; }

  Dims result_extents(const Checks& /*checks*/) const { return y.extents(); }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    checks.broadcasts({"x", x}, {"y", y});
  }

  void enqueue(const Executor& executor) const {
    if (x.type() == y.type()) {
      detail::enqueue(executor, PermuteProblem{lines_of(x, y), {name}});
    } else {
      detail::enqueue(executor, CopyProblem{map_of<1, 1>({name}, {x, y})});
    }
  }

  TensorRef x = unset();
  MutableTensorRef y = unset();
};

}  // namespace

void copy(const Executor& executor, const TensorRef& x, const MutableTensorRef& y) {
  run(executor, Copy{x, y});
}

Descriptions describe_copy() { return describe<Copy>(); }

}  // namespace quern::detail
