// Whether a reshape needs a copy.
#pragma once

#include <optional>

#include <quern/dims.hpp>

namespace quern::detail {

/// The strides under which the same elements, in row-major order, have the extents `wanted`.
std::optional<Dims> strides_after_reshape(const Dims& extents, const Dims& strides,
                                          const Dims& wanted);

}  // namespace quern::detail
