#include "core/ops/norm/operation.hpp"

#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/checks.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

/// A statistic with its last dimension of extent 1, which it may have left out.
std::optional<TensorRef> as_column(const std::optional<MutableTensorRef>& statistic, int rank) {
  if (!statistic || statistic->rank() == rank) return statistic;
  return with_unit_dimension(*statistic, 0);
}

void check_statistic(const Checks& checks, Memory memory, const Named& statistic,
                     const Named& input) {
  const TensorRef& x = input.tensor;
  checks.statistic(memory, statistic, input);
  Dims expected = without_last(x.extents());
  if (statistic.tensor.rank() == x.rank()) expected.push_back(1);
  checks.extents(statistic, expected, {input});
}

/// `y` and `sum` are written element by element after `x` and `residual` are read, so either may be
/// one of those.
void check_overlap(const Checks& checks, const TensorRef& x, const TensorRef& y,
                   const NormOptions& options) {
  const auto each_of = [](auto&& visit, const char* name, const auto& tensor) {
    if (tensor) visit(Named{name, *tensor});
  };
  const auto each_output = [&](auto&& visit) {
    visit(Named{"y", y});
    each_of(visit, "sum", options.sum);
    each_of(visit, "mean", options.mean);
    each_of(visit, "rstd", options.rstd);
  };
  each_output([&](const Named& output) {
    const auto apart = [&](const Named& other) {
      if (other.name != output.name) checks.separate(output, {other});
    };
    const auto apart_or_same = [&](const Named& input) {
      const bool elementwise = output.name == "y" || output.name == "sum";
      return elementwise ? checks.separate_or_same(output, input) : apart(input);
    };
    apart_or_same({"x", x});
    each_of(apart_or_same, "residual", options.residual);
    each_of(apart, "weight", options.weight);
    each_of(apart, "bias", options.bias);
    each_output(apart);
  });
}

void check_either(const Checks& checks, Memory memory, const TensorRef& x, const TensorRef& y,
                  const NormOptions& options) {
  const Named input{"x", x};
  const auto like_input = [&](const Named& argument) {
    checks.data(memory, {input, argument});
    checks.extents(argument, x.extents(), {input});
  };
  const auto parameter = [&](const Named& argument) {
    checks.data_or_float(memory, argument, input);
    checks.broadcasts(argument, input);
  };
  checks.rank(input, 1);
  like_input({"y", y});
  if (options.weight) parameter({"weight", *options.weight});
  if (options.bias) parameter({"bias", *options.bias});
  checks.factor("eps", options.eps, x.type());
  if (options.eps < 0) checks.fail("eps = ", options.eps, " must not be negative");
  if (options.residual) like_input({"residual", *options.residual});
  if (options.sum) {
    if (!options.residual) checks.fail(Named{"sum", *options.sum}, " needs a residual");
    like_input({"sum", *options.sum});
  }
  if (options.mean) check_statistic(checks, memory, {"mean", *options.mean}, input);
  if (options.rstd) check_statistic(checks, memory, {"rstd", *options.rstd}, input);
  check_overlap(checks, x, y, options);
}

/// Empty rows still have statistics.
bool writes_anything(const TensorRef& y, const NormOptions& options) {
  const auto has_elements = [](const auto& output) { return output && output->size() > 0; };
  return y.size() > 0 || has_elements(options.mean) || has_elements(options.rstd);
}

}  // namespace

void check_layer_norm(Memory memory, const TensorRef& x, const TensorRef& y,
                      const NormOptions& options) {
  check_either(Checks("layer_norm"), memory, x, y, options);
}

void check_rms_norm(Memory memory, const TensorRef& x, const TensorRef& y,
                    const NormOptions& options) {
  const Checks checks("rms_norm");
  if (options.mean) checks.fail(Named{"mean", *options.mean}, " is an output of layer_norm alone");
  check_either(checks, memory, x, y, options);
}

NormProblem norm_rows(const TensorRef& x, const TensorRef& y, const NormOptions& options,
                      bool centred) {
  const std::optional<TensorRef> sum = options.sum;
  const std::optional<TensorRef> mean = as_column(options.mean, x.rank());
  const std::optional<TensorRef> rstd = as_column(options.rstd, x.rank());
  return {rows_of<8>({&x, or_null(options.residual), or_null(sum), or_null(options.weight),
                      or_null(options.bias), or_null(mean), or_null(rstd), &y},
                     -1),
          centred, options.eps};
}

void layer_norm(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
                const NormOptions& options) {
  check_layer_norm(executor.memory, x, y, options);
  if (writes_anything(y, options)) enqueue(executor, norm_rows(x, y, options, true));
}

void rms_norm(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
              const NormOptions& options) {
  check_rms_norm(executor.memory, x, y, options);
  if (writes_anything(y, options)) enqueue(executor, norm_rows(x, y, options, false));
}

}  // namespace quern::detail
