#include "core/src/canonical.hpp"

#include <cstdint>

#include "core/kernels/pack.hpp"

namespace quern::detail {
namespace {

IndexMap<2> without(const IndexMap<2>& map, int removed) {
  IndexMap<2> rest;
  for (int axis = 0; axis < map.rank; ++axis) {
    if (axis != removed) append(rest, map.axes[axis]);
  }
  return rest;
}

}  // namespace

Lines lines_of(const TensorRef& x, const MutableTensorRef& y, std::optional<int> dim) {
  IndexMap<2> others;
  for (int other = -1; other >= -y.rank(); --other) {
    if (other != dim) append(others, axis_of(other, x, y));
  }
  others = simplified(others);
  return {.x = x.data(),
          .y = y.data(),
          .type = y.type(),
          .along = dim ? axis_of(*dim, x, y) : others.axes[0],
          .starts = dim ? others : without(others, 0)};
}

Planes planes_of(const Lines& lines) {
  const auto spacing = [&](int axis) {  // an axis on which the input is broadcast comes last
    return static_cast<std::uint64_t>(std::abs(lines.starts.axes[axis].strides[0])) - 1;
  };
  int closest = 0;
  for (int axis = 1; axis < lines.starts.rank; ++axis) {
    if (spacing(axis) < spacing(closest)) closest = axis;
  }
  return {.x = lines.x,
          .y = lines.y,
          .type = lines.type,
          .along = lines.along,
          .across = lines.starts.axes[closest],
          .starts = without(lines.starts, closest)};
}

bool packed_across(const Planes& planes) {
  const Index across = std::abs(planes.across.strides[0]);
  return across != 0 && across < std::abs(planes.along.strides[0]);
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
