// Reduces tensors' dimensions to as few axes as walk the same elements.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <optional>

#include <quern/detail/basic_tensor_ref.hpp>

#include "core/base/layout.hpp"
#include "core/base/pack.hpp"

namespace quern::detail {

/// The extent of dimension `dim`, counted from the last as -1. Missing dimensions have extent 1.
inline Index extent_from_end(const TensorRef& tensor, int dim) {
  return -dim <= tensor.rank() ? tensor.extent(dim) : 1;
}

/// The stride of that dimension, or 0 if it has one element or none: broadcasting.
inline Index stride_from_end(const TensorRef& tensor, int dim) {
  return extent_from_end(tensor, dim) > 1 ? tensor.stride(dim) : 0;
}

/// The extent to which tensors broadcast in dimension `dim`: the first that is not 1.
template <class... Tensors>
Index broadcast_extent(int dim, const Tensors&... tensors) {
  for (const Index extent : {extent_from_end(tensors, dim)...}) {
    if (extent != 1) return extent;
  }
  return 1;
}

inline Dims without_last(const Dims& dims) {
  return std::ranges::subrange(dims.begin(), dims.end() - 1);
}

inline Dims without(const Dims& dims, int removed) {
  Dims rest;
  for (int dim = 0; dim < dims.size(); ++dim) {
    if (dim != removed) rest.push_back(dims[dim]);
  }
  return rest;
}

inline Dims concatenated(Dims first, const Dims& second) {
  for (const Index value : second) first.push_back(value);
  return first;
}

/// A tensor of rank 0 is one row of one element.
template <class Ref>
Ref at_least_1d(const Ref& tensor) {
  return tensor.rank() == 0 ? tensor.with_layout({1}, {1}) : tensor;
}

/// `tensor` with a dimension of extent 1 before its last `after`.
template <class Void>
BasicTensorRef<Void> with_unit_dimension(const BasicTensorRef<Void>& tensor, int after) {
  Dims extents;
  Dims strides;
  for (int dim = 0; dim <= tensor.rank(); ++dim) {
    if (dim == tensor.rank() - after) {
      extents.push_back(1);
      strides.push_back(0);
    }
    if (dim == tensor.rank()) break;
    extents.push_back(tensor.extent(dim));
    strides.push_back(tensor.stride(dim));
  }
  return tensor.with_layout(extents, strides);
}

/// Dimension `dim`, counted from the last as -1, of some inputs and then an output.
template <class... Tensors>
Axis<sizeof...(Tensors)> axis_of(int dim, const Tensors&... tensors) {
  return {std::max({extent_from_end(tensors, dim)...}), {stride_from_end(tensors, dim)...}};
}

/// The last two dimensions of `tensor`, at `data`. A rank-1 tensor is one row.
template <class Void>
Matrix<Void> last_matrix(Void* data, const TensorRef& tensor) {
  return {data, extent_from_end(tensor, -2), tensor.extent(-1), stride_from_end(tensor, -2),
          stride_from_end(tensor, -1)};
}

/// Adds an axis, unless its extent is 1.
template <int Tensors>
void append(IndexMap<Tensors>& map, const Axis<Tensors>& axis) {
  if (axis.extent == 1) return;
  map.axes[map.rank++] = axis;
  map.count *= axis.extent;
}

template <int Tensors>
IndexMap<Tensors> without_axis(const IndexMap<Tensors>& map, int removed) {
  IndexMap<Tensors> rest;
  for (int axis = 0; axis < map.rank; ++axis) {
    if (axis != removed) append(rest, map.axes[axis]);
  }
  return rest;
}

/// The same positions in the order of the output's memory, with axes merged where one continues
/// another in every tensor.
template <int Tensors>
IndexMap<Tensors> simplified(IndexMap<Tensors> map) {
  const auto finer = [](const Axis<Tensors>& a, const Axis<Tensors>& b) {
    return std::abs(a.strides[Tensors - 1]) < std::abs(b.strides[Tensors - 1]);
  };
  IndexMap<Tensors> result;
  Axis<Tensors> run;
  for (Axis<Tensors>*axis = map.axes, *end = axis + map.rank; axis != end; ++axis) {
    std::iter_swap(axis, std::min_element(axis, end, finer));
    const auto continues = [&](Index inner, Index outer) { return inner * run.extent == outer; };
    if (std::ranges::equal(run.strides, axis->strides, continues)) {
      run.extent *= axis->extent;
    } else {
      append(result, run);
      run = *axis;
    }
  }
  append(result, run);
  return result;
}

/// How far apart the input's elements are on an axis. One on which it is broadcast counts as
/// widest.
template <int Tensors>
std::uint64_t input_spacing(const Axis<Tensors>& axis) {
  return static_cast<std::uint64_t>(std::abs(axis.strides[0])) - 1;
}

/// The axis on which the input is most closely packed, or 0 if there is none.
template <int Tensors>
int closest_axis(const IndexMap<Tensors>& map) {
  const auto* closest =
      std::ranges::min_element(map.axes, map.axes + map.rank, {}, input_spacing<Tensors>);
  return static_cast<int>(closest - map.axes);
}

/// Whether they differ in nothing but their address.
bool lie_alike(const TensorRef& a, const TensorRef& b);

inline bool are_same(const TensorRef& a, const TensorRef& b) {
  return a.data() == b.data() && lie_alike(a, b);
}

inline const TensorRef* or_null(const std::optional<TensorRef>& tensor) {
  return tensor ? &*tensor : nullptr;
}

/// `x`, broadcast to the non-empty `y`, as the longest lines that follow `y`'s memory.
Lines lines_of(const TensorRef& x, const MutableTensorRef& y);

/// Groups the lines along the axis on which the input is most closely packed.
Planes planes_of(const Lines& lines);

/// Whether `stride` moves at all, and by less than `other`.
bool is_finer(Index stride, Index other);

/// Whether the input is more closely packed from line to line than along a line.
bool packed_across(const Planes& planes);

/// Whether every line is contiguous and starts on a pack boundary: in the input (0) or output (1).
bool lines_are_packed(const Lines& lines, int tensor);

/// The same for one tensor of a map, whose lines are its first axis.
template <int Tensors>
bool lines_are_packed(const void* data, const IndexMap<Tensors>& map, int tensor,
                      ElementType type) {
  const auto keeps_alignment = [&](const Axis<Tensors>& axis) {
    return axis.strides[tensor] * size_of(type) % pack_bytes == 0;
  };
  return map.axes[0].strides[tensor] == 1 &&
         reinterpret_cast<std::uintptr_t>(data) % pack_bytes == 0 &&
         std::all_of(map.axes + 1, std::end(map.axes), keeps_alignment);
}

/// The same for the lines of a plane that run on `axis`, which is `along` or `across`.
bool lines_are_packed(const Planes& planes, int tensor, const Axis<2> Planes::*axis);

}  // namespace quern::detail
