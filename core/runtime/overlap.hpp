// Whether elements share an address. A yes is always right. So is a no, unless the strides are so
// irregular that the search gives up, which slices and permutations of one array never are.
#pragma once

#include <quern/detail/basic_tensor_ref.hpp>

namespace quern::detail {

/// Both tensors must have passed `Checks::addressable`.
bool intersect(const TensorRef& a, const TensorRef& b);

bool overlaps_itself(const TensorRef& tensor);

}  // namespace quern::detail
