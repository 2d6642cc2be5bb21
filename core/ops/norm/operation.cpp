#include "core/ops/norm/description.hpp"
#include "core/ops/norm/formula.hpp"
#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {

NormProblem norm_rows(const TensorRef& x, const TensorRef& y, const NormOptions& options,
                      bool centred) {
  const std::optional<TensorRef> sum = options.sum;
  const std::optional<TensorRef> mean = as_column(options.mean, x.rank());
  const std::optional<TensorRef> rstd = as_column(options.rstd, x.rank());
  return {rows_of<4, 4>(centred ? Norm<true>::name : Norm<false>::name,
                        {&x, or_null(options.residual), or_null(options.weight),
                         or_null(options.bias), or_null(sum), or_null(mean), or_null(rstd), &y},
                        -1),
          centred, options.eps};
}

template <bool Centred>
void Norm<Centred>::enqueue(const Executor& executor) const {
  detail::enqueue(executor, norm_rows(x, y, options, Centred));
}

void layer_norm(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
                const NormOptions& options) {
  run(executor, Norm<true>{x, y, options});
}

void rms_norm(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
              const NormOptions& options) {
  run(executor, Norm<false>{x, y, options});
}

Descriptions describe_norm() { return describe<Norm<true>, Norm<false>>(); }

}  // namespace quern::detail
