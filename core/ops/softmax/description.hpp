// The description of the call, from which that of its backward call derives.
#pragma once

#include "core/runtime/operation.hpp"

namespace quern::detail {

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

  void enqueue(const Executor& executor) const;

  TensorRef x = unset();
  MutableTensorRef y = unset();
  SoftmaxOptions options = {};
};

}  // namespace quern::detail
