#include "core/runtime/indices.hpp"

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/runtime/canonical.hpp"

namespace quern::detail {
namespace {

bool is_good(const IndexRange& range, Index index) {
  return is_below(index, range.count) || index == range.ignored;
}

/// The sign bits tell, so that the loop has no branch and a compiler can vectorise it.
template <class Integer>
bool all_are_below(const Integer* line, Axis<1> along, Index count) {
  using Bits = std::make_unsigned_t<Integer>;
  const auto last = static_cast<Bits>(min(count - 1, std::numeric_limits<Integer>::max()));
  Bits signs = 0;
  for (Index i = 0; i < along.extent; ++i) {
    const auto index = static_cast<Bits>(line[i * along.strides[0]]);
    signs |= index | (last - index);
  }
  return static_cast<Integer>(signs) >= 0;
}

/// In the order of memory, and with what is broadcast read once.
template <class Integer>
bool all_are_good(const IndexRange& range, Index part, Index parts) {
  const TensorRef& tensor = range.indices.tensor;
  IndexMap<1> axes;
  for (int dim = -1; dim >= -tensor.rank(); --dim) {
    if (tensor.stride(dim) != 0) append(axes, axis_of(dim, tensor));
  }
  axes = simplified(axes);
  const Index length = divide_up(axes.count, parts);
  const Index last = min((part + 1) * length, axes.count);
  for (Index first = part * length; first < last;) {
    Axis<1> along = axes.axes[0];
    along.extent = min(along.extent - first % along.extent, last - first);
    const Integer* const line = static_cast<const Integer*>(tensor.data()) + axes[first][0];
    first += along.extent;
    if (all_are_below(line, along, range.count)) continue;
    for (Index i = 0; i < along.extent; ++i) {
      if (!is_good(range, line[i * along.strides[0]])) return false;
    }
  }
  return true;
}

}  // namespace

bool IndexRange::holds_in(Index part, Index parts) const {
  if (indices.tensor.size() == 0) return true;
  return indices.tensor.type() == ElementType::int32
             ? all_are_good<std::int32_t>(*this, part, parts)
             : all_are_good<std::int64_t>(*this, part, parts);
}

void IndexRange::check() const {
  if (holds_in(0, 1)) return;
  const TensorRef& tensor = indices.tensor;
  const Integers all{tensor.data(), 1, tensor.type()};
  for (Index number = 0; number < tensor.size(); ++number) {
    Dims place = tensor.extents();
    Index rest = number;
    Index offset = 0;
    for (int dim = tensor.rank() - 1; dim >= 0; --dim) {
      place[dim] = divmod(rest, tensor.stride(dim) == 0 ? 1 : tensor.extent(dim));
      offset += place[dim] * tensor.stride(dim);
    }
    if (is_good(*this, all[offset])) continue;
    Checks(operation).fail(indices.name, place, " = ", all[offset],
                           " must be at least 0 and less than ", count);
  }
}

}  // namespace quern::detail
