// The description of the call, from which that of its backward call derives.
#pragma once

#include <algorithm>

#include "core/runtime/canonical.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

struct Matmul {
  static constexpr const char* name = "matmul";

  Arguments arguments() {
    return {{"a", &a},
            {"b", &b},
            {"alpha", &options.alpha},
            {"beta", &options.beta, Holds::data, Use::scales_result},
            {"bias", &options.bias, Holds::data_or_float},
            {"activation", &options.activation},
            {"precision", &options.precision},
            {"c", &c, Holds::data_or_float},
            {"preactivation", &options.preactivation, Holds::data_or_float}};
  }

  Dims result_extents(const Checks& checks) const {
    checks.rank({"a", a}, 1);
    checks.rank({"b", b}, 1);
    Dims extents;
    for (int dim = -std::max(a.rank(), b.rank()); dim < -2; ++dim)
      extents.push_back(broadcast_extent(dim, a, b));
    if (a.rank() > 1) extents.push_back(a.extent(-2));
    if (b.rank() > 1) extents.push_back(b.extent(-1));
    return extents;
  }

  void check(const Checks& checks, const Dims& extents) const {
    const Named left{"a", a};
    const Named right{"b", b};
    if (a.extent(-1) != b.extent(b.rank() == 1 ? -1 : -2)) {
      checks.fail(left, " must have as many columns as ", right, " has rows");
    }
    for (int dim = -std::max(a.rank(), b.rank()); dim < -2; ++dim)
      checks.batches_broadcast(dim, {left, right});
    const std::optional<Index> sums = checked_product(extents);
    if (!sums || !is_countable({*sums, a.extent(-1)})) {
      checks.fail(left, " times ", right, " takes more than 2^60 products");
    }
    if (options.bias) checks.broadcasts({"bias", *options.bias}, "c", extents);
    // Python checks the inputs once before it has made `c`.
    if (options.preactivation && c.data() != nullptr)
      checks.holds({"preactivation", *options.preactivation}, Holds::data, {"c", c});
  }

  void enqueue(const Executor& executor) const;

  TensorRef a = unset();
  TensorRef b = unset();
  MutableTensorRef c = unset();
  MatmulOptions options = {};
};

}  // namespace quern::detail
