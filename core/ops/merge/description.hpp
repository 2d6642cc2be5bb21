// The description of the call, from which that of its backward call derives.
#pragma once

#include <ranges>

#include "core/runtime/canonical.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

struct MergeAttention {
  static constexpr const char* name = "merge_attention";

  Arguments arguments() {
    return {{"partial_outs", &outs},
            {"partial_lses", &lses, Holds::statistics},
            {"out", &out, Holds::data_or_16_bits},
            {"lse", &options.lse, Holds::statistics}};
  }

  Dims result_extents(const Checks& checks) const {
    checks.rank({"partial_outs", outs}, 2);
    return std::ranges::subrange(outs.extents().begin() + 1, outs.extents().end());
  }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    const Named parts{"partial_outs", outs};
    checks.extents({"partial_lses", lses}, without_last(outs.extents()), {&parts, 1});
    if (outs.extent(-1) == 0) checks.fail(parts, " must have a head dimension of at least 1");
  }

  void enqueue(const Executor& executor) const;

  TensorRef outs = unset();
  TensorRef lses = unset();
  MutableTensorRef out = unset();
  MergeOptions options = {};
};

}  // namespace quern::detail
