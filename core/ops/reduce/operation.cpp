#include "core/runtime/operation.hpp"

#include <array>

#include "core/ops/reduce/formula.hpp"
#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

constexpr std::array names{"sum", "mean", "max", "argmax"};

template <Reduction Kind>
struct Reduce {
  static constexpr const char* name = names[static_cast<int>(Kind)];

  Arguments arguments() {
    return {{"x", &x},
            {"dim", &options.dim},
            {"keepdim", &keepdim},
            {"y", &y, Kind == Reduction::argmax ? Holds::integers : Holds::data_or_float}};
  }

  Dims result_extents(const Checks& checks) const {
    const int dim = checks.dimension(options.dim, {"x", x}, true);
    Dims extents = x.extents();
    if (!keepdim || x.rank() == 0) return without(extents, dim);
    extents[dim] = 1;
    return extents;
  }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    const Index length = at_least_1d(x).extent(options.dim);
    if (length == 0 && Kind >= Reduction::max) {
      checks.fail(Named{"x", x}, " has no largest element in dimension ", options.dim);
    }
    if (y.type() == ElementType::int32 && length > Index{1} << 31) {
      checks.fail(Named{"y", y}, " holds int32, too small for the positions in ", Named{"x", x});
    }
  }

  void enqueue(const Executor& executor) const {
    const TensorRef rows = at_least_1d(x);
    const int dim = options.dim < 0 ? options.dim : options.dim - rows.rank();
    const TensorRef kept = y.rank() == rows.rank() ? y : with_unit_dimension(y, -1 - dim);
    const TensorRef results = expanded(kept, rows.extents());
    detail::enqueue(executor, ReduceProblem{{rows_of<1, 1>(name, {&rows, &results}, dim)}, Kind});
  }

  TensorRef x = unset();
  MutableTensorRef y = unset();
  ReduceOptions options = {};
  bool keepdim = false;
};

}  // namespace

void reduce(const Executor& executor, Reduction reduction, const TensorRef& x,
            const MutableTensorRef& y, const ReduceOptions& options) {
  const bool keepdim = y.rank() == x.rank();
  switch (reduction) {
    case Reduction::sum:
      return run(executor, Reduce<Reduction::sum>{x, y, options, keepdim});
    case Reduction::mean:
      return run(executor, Reduce<Reduction::mean>{x, y, options, keepdim});
    case Reduction::max:
      return run(executor, Reduce<Reduction::max>{x, y, options, keepdim});
    default:
      return run(executor, Reduce<Reduction::argmax>{x, y, options, keepdim});
  }
}

Descriptions describe_reduce() {
  return describe<Reduce<Reduction::sum>, Reduce<Reduction::mean>, Reduce<Reduction::max>,
                  Reduce<Reduction::argmax>>();
}

}  // namespace quern::detail
