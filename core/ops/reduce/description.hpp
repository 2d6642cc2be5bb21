// The description of the call, from which that of its backward call derives.
#pragma once

#include <array>

#include "core/runtime/canonical.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

inline constexpr std::array reduction_names{"sum", "mean", "max", "argmax"};

template <Reduction Kind>
struct Reduce {
  static constexpr const char* name = reduction_names[static_cast<int>(Kind)];

  Arguments arguments() {
    return {{"x", &x},
            {"dim", &options.dim},
            {"keepdim", &keepdim},
            {"y", &y, Kind == Reduction::argmax ? Holds::integers : Holds::data_or_float}};
  }

  Dims result_extents(const Checks& checks) const {
    const int dim = checks.dimension(options.dim, {"x", x}, true);
    Dims extents = x.extents();
    if (!keepdim || x.rank() == 0) return without(extents, dim);
    extents[dim] = 1;
    return extents;
  }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    const Index length = at_least_1d(x).extent(options.dim);
    if (length == 0 && Kind >= Reduction::max) {
      checks.fail(Named{"x", x}, " has no largest element in dimension ", options.dim);
    }
    if (y.type() == ElementType::int32 && length > Index{1} << 31) {
      checks.fail(Named{"y", y}, " holds int32, too small for the positions in ", Named{"x", x});
    }
  }

  void enqueue(const Executor& executor) const;

  TensorRef x = unset();
  MutableTensorRef y = unset();
  ReduceOptions options = {};
  bool keepdim = false;
};

}  // namespace quern::detail
