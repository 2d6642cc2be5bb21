// The description of the call, from which that of its backward call derives.
#pragma once

#include "core/runtime/canonical.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

/// A statistic with its last dimension of extent 1, which it may have left out.
inline std::optional<TensorRef> as_column(const std::optional<TensorRef>& statistic, int rank) {
  if (!statistic || statistic->rank() == rank) return statistic;
  return with_unit_dimension(*statistic, 0);
}

template <bool Centred>
struct Norm {
  static constexpr const char* name = Centred ? "layer_norm" : "rms_norm";
  static constexpr bool keeps_layout = true;

  Arguments arguments() {
    Arguments all{{"x", &x, Holds::data, Use::in_place},
                  {"weight", &options.weight, Holds::data_or_float},
                  {"bias", &options.bias, Holds::data_or_float},
                  {"eps", &options.eps},
                  {"residual", &options.residual, Holds::data, Use::in_place},
                  {"y", &y, Holds::data, Use::in_place},
                  {"sum", &options.sum, Holds::data, Use::in_place}};
    if (Centred) all.push_back({"mean", &options.mean, Holds::statistics, Use::column});
    all.push_back({"rstd", &options.rstd, Holds::statistics, Use::column});
    return all;
  }

  Dims result_extents(const Checks& checks) const {
    checks.rank({"x", x}, 1);
    return x.extents();
  }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    const Named input{"x", x};
    if (!Centred && options.mean)
      checks.fail(Named{"mean", *options.mean}, " is an output of layer_norm alone");
    if (options.weight) checks.broadcasts({"weight", *options.weight}, input);
    if (options.bias) checks.broadcasts({"bias", *options.bias}, input);
    checks.not_negative("eps", options.eps);
    if (options.residual) checks.same_extents({"residual", *options.residual}, input);
    if (options.sum && !options.residual)
      checks.fail(Named{"sum", *options.sum}, " needs a residual");
  }

  void enqueue(const Executor& executor) const;

  TensorRef x = unset();
  MutableTensorRef y = unset();
  NormOptions options = {};
};

}  // namespace quern::detail
