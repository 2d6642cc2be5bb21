#include "core/runtime/operation.hpp"

#include "core/ops/gather/formula.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

struct Gather {
  static constexpr const char* name = "gather";

  Arguments arguments() { return {{"x", &x}, {"indices", &indices, Holds::integers}, {"y", &y}}; }

  Dims result_extents(const Checks& checks) const {
    return list_extents(checks, {"x", x}, {"indices", indices});
  }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    check_has_rows(checks, {"x", x}, {"indices", indices});
  }

  void enqueue(const Executor& executor) const {
    const IndexRange range{name, {"indices", indices}, x.extent(0)};
    detail::enqueue(executor, GatherProblem{segments_of(x, range, y)});
  }

  TensorRef x = unset();
  TensorRef indices = unset();
  MutableTensorRef y = unset();
};

}  // namespace

void gather(const Executor& executor, const TensorRef& x, const TensorRef& indices,
            const MutableTensorRef& y) {
  run(executor, Gather{x, indices, y});
}

Descriptions describe_gather() { return describe<Gather>(); }

}  // namespace quern::detail
