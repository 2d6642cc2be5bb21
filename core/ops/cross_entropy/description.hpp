// The description of the call, from which that of its backward call derives.
#pragma once

#include "core/runtime/canonical.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";

  Arguments arguments() {
    return {{"logits", &logits},
            {"targets", &targets, Holds::integers},
            {"ignore_index", &options.ignore_index},
            {"losses", &losses, Holds::statistics}};
  }

  Dims result_extents(const Checks& checks) const {
    checks.rank({"logits", logits}, 1);
    return without_last(logits.extents());
  }

  void check(const Checks& checks, const Dims& extents) const {
    const Named input{"logits", logits};
    checks.extents({"targets", targets}, extents, {&input, 1});
  }

  void enqueue(const Executor& executor) const;

  TensorRef logits = unset();
  TensorRef targets = unset();
  MutableTensorRef losses = unset();
  CrossEntropyOptions options = {};
};

}  // namespace quern::detail
