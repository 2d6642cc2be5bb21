#include "core/runtime/canonical.hpp"

#include <cstdint>

#include "core/base/pack.hpp"

namespace quern::detail {

bool lie_alike(const TensorRef& a, const TensorRef& b) {
  if (a.type() != b.type() || a.extents() != b.extents()) return false;
  for (int dim = 0; dim < a.rank(); ++dim) {
    if (a.extent(dim) > 1 && a.stride(dim) != b.stride(dim)) return false;
  }
  return true;
}

Lines lines_of(const TensorRef& x, const MutableTensorRef& y) {
  IndexMap<2> axes;
  for (int dim = -1; dim >= -y.rank(); --dim) append(axes, axis_of(dim, x, y));
  axes = simplified(axes);
  return {x.data(), y.data(), y.type(), axes.axes[0], without_axis(axes, 0)};
}

Planes planes_of(const Lines& lines) {
  const int closest = closest_axis(lines.starts);
  return {.x = lines.x,
          .y = lines.y,
          .type = lines.type,
          .along = lines.along,
          .across = lines.starts.axes[closest],
          .starts = without_axis(lines.starts, closest)};
}

bool is_finer(Index stride, Index other) {
  return stride != 0 && std::abs(stride) < std::abs(other);
}

bool packed_across(const Planes& planes) {
  return is_finer(planes.across.strides[0], planes.along.strides[0]);
}

bool lines_are_packed(const Lines& lines, int tensor) {
  const auto address = reinterpret_cast<std::uintptr_t>(tensor == 0 ? lines.x : lines.y);
  const auto keeps_alignment = [&](const Axis<2>& axis) {
    return axis.strides[tensor] * size_of(lines.type) % pack_bytes == 0;
  };
  return lines.along.strides[tensor] == 1 && address % pack_bytes == 0 &&
         std::all_of(lines.starts.axes, lines.starts.axes + lines.starts.rank, keeps_alignment);
}

bool lines_are_packed(const Planes& planes, int tensor, const Axis<2> Planes::*axis) {
  Lines lines{planes.x, planes.y, planes.type, planes.*axis, planes.starts};
  append(lines.starts, axis == &Planes::along ? planes.across : planes.along);
  return lines_are_packed(lines, tensor);
}

}  // namespace quern::detail
