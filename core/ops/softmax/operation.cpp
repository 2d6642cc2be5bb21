#include "core/ops/softmax/description.hpp"
#include "core/ops/softmax/formula.hpp"
#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {

SoftmaxProblem softmax_rows(const TensorRef& x, const TensorRef& y, const SoftmaxOptions& options,
                            bool logarithm) {
  const DropoutDraw dropout = draw_of(options.dropout);
  std::optional<TensorRef> index;
  if (dropout.is_on()) index.emplace(static_cast<const Index*>(nullptr), x.memory(), x.extents());
  const int dim = options.dim < 0 ? options.dim : options.dim - x.rank();
  return {
      rows_of<4, 1>(logarithm ? Softmax<true>::name : Softmax<false>::name,
                    {&x, or_null(options.bias), or_null(options.mask), or_null(index), &y}, dim),
      logarithm, options.scale, dropout};
}

template <bool Logarithm>
void Softmax<Logarithm>::enqueue(const Executor& executor) const {
  detail::enqueue(executor, softmax_rows(at_least_1d(x), at_least_1d(y), options, Logarithm));
}

void softmax(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
             const SoftmaxOptions& options) {
  run(executor, Softmax<false>{x, y, options});
}

void log_softmax(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
                 const SoftmaxOptions& options) {
  run(executor, Softmax<true>{x, y, options});
}

Descriptions describe_softmax() { return describe<Softmax<false>, Softmax<true>>(); }

}  // namespace quern::detail
