#include "core/ops/reduce/description.hpp"
#include "core/ops/reduce/formula.hpp"
#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {

template <Reduction Kind>
void Reduce<Kind>::enqueue(const Executor& executor) const {
  const TensorRef rows = at_least_1d(x);
  const int dim = options.dim < 0 ? options.dim : options.dim - rows.rank();
  const TensorRef kept = y.rank() == rows.rank() ? y : with_unit_dimension(y, -1 - dim);
  const TensorRef results = expanded(kept, rows.extents());
  detail::enqueue(executor, ReduceProblem{{rows_of<1, 1>(name, {&rows, &results}, dim)}, Kind});
}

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
