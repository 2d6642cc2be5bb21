#include "core/runtime/operation.hpp"

#include "core/ops/softmax/formula.hpp"
#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

template <bool Logarithm>
struct Softmax {
  static constexpr const char* name = Logarithm ? "log_softmax" : "softmax";
  static constexpr bool keeps_layout = true;

  Arguments arguments() {
    Arguments all{{"x", &x, Holds::data, Use::in_place},
                  {"dim", &options.dim},
                  {"scale", &options.scale},
                  {"bias", &options.bias, Holds::data_or_float},
                  {"mask", &options.mask, Holds::booleans},
                  {"y", &y, Holds::data_or_float, Use::in_place}};
    if (!Logarithm) all.push_back({"dropout", &options.dropout});
    return all;
  }

  Dims result_extents(const Checks& /*checks*/) const { return x.extents(); }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    const Named input{"x", x};
    if (Logarithm && options.dropout.p != 0) {
      checks.fail("dropout.p = ", options.dropout.p, ", but only softmax has dropout");
    }
    checks.dimension(options.dim, input, true);
    if (options.bias) checks.broadcasts({"bias", *options.bias}, input);
    if (options.mask) checks.broadcasts({"mask", *options.mask}, input);
  }

  void enqueue(const Executor& executor) const {
    detail::enqueue(executor, softmax_rows(at_least_1d(x), at_least_1d(y), options, Logarithm));
  }

  TensorRef x = unset();
  MutableTensorRef y = unset();
  SoftmaxOptions options = {};
};

}  // namespace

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
