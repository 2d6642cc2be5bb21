#include "core/runtime/operation.hpp"

#include "core/ops/scatter_add/formula.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

struct ScatterAdd {
  static constexpr const char* name = "scatter_add";

  Arguments arguments() {
    return {{"x", &x}, {"indices", &indices, Holds::integers}, {"y", &y, Holds::data, Use::given}};
  }

  Dims result_extents(const Checks& /*checks*/) const { return y.extents(); }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    const Named others[] = {{"y", y}, {"indices", indices}};
    checks.extents({"x", x}, list_extents(checks, others[0], others[1]), others);
    check_has_rows(checks, others[0], others[1]);
  }

  void enqueue(const Executor& executor) const {
    if (x.size() == 0) return;
    const IndexRange range{name, {"indices", indices}, y.extent(0)};
    detail::enqueue(executor, ScatterAddProblem{segments_of(y, range, x)});
  }

  TensorRef x = unset();
  TensorRef indices = unset();
  MutableTensorRef y = unset();
};

}  // namespace

void scatter_add(const Executor& executor, const TensorRef& x, const TensorRef& indices,
                 const MutableTensorRef& y) {
  run(executor, ScatterAdd{x, indices, y});
}

Descriptions describe_scatter_add() { return describe<ScatterAdd>(); }

}  // namespace quern::detail
