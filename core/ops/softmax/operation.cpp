#include "core/ops/softmax/operation.hpp"

#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/checks.hpp"
#include "core/runtime/dropout.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

void check_either(const Checks& checks, Memory memory, const TensorRef& x, const TensorRef& y,
                  const SoftmaxOptions& options) {
  const Named input{"x", x};
  const Named output{"y", y};
  checks.data(memory, {input});
  checks.data_or_float(memory, output, input);
  const int rank = at_least_1d(x).rank();
  if (options.dim < -rank || options.dim >= rank) {
    checks.fail("dim = ", options.dim, " is not a dimension of ", input);
  }
  checks.extents(output, x.extents(), {input});
  checks.separate_or_same(output, input);
  checks.factor("scale", options.scale, x.type());
  if (options.bias) {
    const Named bias{"bias", *options.bias};
    checks.data_or_float(memory, bias, input);
    checks.broadcasts(bias, input);
    checks.separate(output, {bias});
  }
  if (options.mask) {
    const Named mask{"mask", *options.mask};
    checks.elements(memory, mask, {ElementType::boolean});
    checks.broadcasts(mask, input);
    checks.separate(output, {mask});
  }
  check_dropout(checks, memory, options.dropout, output);
}

}  // namespace

void check_softmax(Memory memory, const TensorRef& x, const TensorRef& y,
                   const SoftmaxOptions& options) {
  check_either(Checks("softmax"), memory, x, y, options);
}

void check_log_softmax(Memory memory, const TensorRef& x, const TensorRef& y,
                       const SoftmaxOptions& options) {
  const Checks checks("log_softmax");
  if (options.dropout.p != 0) {
    checks.fail("dropout.p = ", options.dropout.p, ", but only softmax has dropout");
  }
  check_either(checks, memory, x, y, options);
}

SoftmaxProblem softmax_rows(const TensorRef& x, const TensorRef& y, const SoftmaxOptions& options,
                            bool logarithm) {
  const DropoutDraw dropout = draw_of(options.dropout);
  std::optional<TensorRef> index;
  if (dropout.is_on()) index.emplace(static_cast<const Index*>(nullptr), x.memory(), x.extents());
  const int dim = options.dim < 0 ? options.dim : options.dim - x.rank();
  return {rows_of<5>({&x, or_null(options.bias), or_null(options.mask), or_null(index), &y}, dim),
          logarithm, options.scale, dropout};
}

void softmax(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
             const SoftmaxOptions& options) {
  check_softmax(executor.memory, x, y, options);
  if (y.size() == 0) return;
  enqueue(executor, softmax_rows(at_least_1d(x), at_least_1d(y), options, false));
}

void log_softmax(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
                 const SoftmaxOptions& options) {
  check_log_softmax(executor.memory, x, y, options);
  if (y.size() == 0) return;
  enqueue(executor, softmax_rows(at_least_1d(x), at_least_1d(y), options, true));
}

}  // namespace quern::detail
