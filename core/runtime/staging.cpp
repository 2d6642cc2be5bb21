#include "core/runtime/staging.hpp"

#include <array>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "core/runtime/canonical.hpp"
#include "core/runtime/errands.hpp"

namespace quern::detail {

Index count_of(const Dims& extents) { return checked_product(extents).value(); }

Index Staging::bytes_for(ElementType type, const Dims& extents) {
  constexpr Index alignment = 256;
  return divide_up(count_of(extents) * size_of(type), alignment) * alignment;
}

Staging::Staging(const Executor& executor, Index bytes) : executor_(executor) {
  if (bytes > 0) run_errand_on(executor, TakeWorkspace{&workspace_, bytes});
}

MutableTensorRef Staging::take(ElementType type, const Dims& extents, const TensorRef& like) {
  const int rank = extents.size();
  // A dimension along which `like` is broadcast counts as widest.
  const auto spacing = [&](int dim) {
    return static_cast<std::uint64_t>(std::abs(stride_from_end(like, dim - rank))) - 1;
  };
  std::array<int, max_rank> order{};
  std::iota(order.begin(), order.end(), 0);
  Dims strides = extents;
  Index stride = 1;
  for (int* end = order.data() + rank; end != order.data(); --end) {
    int* const finest = std::min_element(order.data(), end, [&](int a, int b) {
      return std::pair(spacing(a), b) < std::pair(spacing(b), a);
    });
    strides[*finest] = stride;
    stride *= extents[*finest];
    *finest = end[-1];
  }
  void* const data = workspace_ ? static_cast<std::byte*>(workspace_->data()) + used_ : nullptr;
  used_ += bytes_for(type, extents);
  return {data, type, executor_.memory, extents, strides};
}

MutableTensorRef Staging::converted(ElementType type, const TensorRef& tensor) {
  const MutableTensorRef result = take(type, tensor.extents(), tensor);
  copy(executor_, tensor, result);
  return result;
}

bool Slab::next() {
  if (is_whole()) return false;
  for (int dim = grid_.size() - 1; dim >= 0; --dim) {
    first_[dim] += cells_[dim];
    if (first_[dim] < grid_[dim]) return true;
    first_[dim] = 0;
  }
  return false;
}

Dims Slab::of(Dims extents) const {
  for (int back = 1; back <= std::min(extents.size(), grid_.size()); ++back) {
    const int dim = grid_.size() - back;
    Index& extent = extents[extents.size() - back];
    if (extent > 1 && cells_[dim] < grid_[dim])
      extent = extent / grid_[dim] * std::min(cells_[dim], grid_[dim] - first_[dim]);
  }
  return extents;
}

Slab Slab::whole_in(int dim) const {
  Slab wider = *this;
  if (const int place = grid_.size() + dim; place >= 0) {
    wider.grid_[place] = wider.cells_[place] = 1;
    wider.first_[place] = 0;
  }
  return wider;
}

Index Slab::offset_in(const TensorRef& tensor) const {
  Index offset = 0;
  for (int dim = -std::min(tensor.rank(), grid_.size()); dim < 0; ++dim) {
    if (first(dim) == 0) continue;
    offset += tensor.extent(dim) / grid_[grid_.size() + dim] * first(dim) * tensor.stride(dim);
  }
  return offset;
}

}  // namespace quern::detail
