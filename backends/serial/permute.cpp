// transpose and permute, element by element.
#include <cstddef>
#include <cstring>
#include <utility>

#include "backends/serial/elements.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

void copy_in_order(const TensorRef& x, const MutableTensorRef& y, const Dims& order) {
  const int bytes = size_of(x.type());
  for_each_index(y.extents(), [&](const Dims& index) {
    Index source = 0;
    for (int dim = 0; dim < y.rank(); ++dim) {
      source += index[dim] * x.stride(static_cast<int>(order[dim]));
    }
    std::memcpy(static_cast<std::byte*>(y.data()) + offset_of(y, index) * bytes,
                static_cast<const std::byte*>(x.data()) + source * bytes, bytes);
  });
}

}  // namespace

void reference_transpose(const TensorRef& x, const MutableTensorRef& y) {
  transpose(only_check, x, y);
  Dims order;
  for (int dim = 0; dim < x.rank(); ++dim) order.push_back(dim);
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  copy_in_order(x, y, order);
}

void reference_permute(const TensorRef& x, const MutableTensorRef& y, const Dims& order) {
  permute(only_check, x, y, order);
  copy_in_order(x, y, order);
}

}  // namespace quern::detail
