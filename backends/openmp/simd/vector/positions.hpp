// Walks over the lines or planes of a tensor.
#pragma once

#include "backends/openmp/simd/vector/vector.hpp"
#include "core/base/layout.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

inline bool has_contiguous_lines(const Lines& lines) {
  return lines.along.extent == 1 || (lines.along.strides[0] == 1 && lines.along.strides[1] == 1);
}

/// Tasks that go through `pieces` pieces of each position of a map. Calls `visit(offsets, piece)`
/// for those from `first` up to `last`, with no division while it stays on the map's first axis.
template <int Tensors, class Visit>
HWY_INLINE void for_each_piece(const IndexMap<Tensors>& map, Index pieces, Index first, Index last,
                               const Visit& visit) {
  const Axis<Tensors>& axis = map.axes[0];
  Index position = first;
  Index piece = divmod(position, pieces);
  Index steps_left = 0;
  Offsets<Tensors> offsets;
  for (Index task = first; task < last; ++position, --steps_left, piece = 0) {
    if (steps_left == 0) {
      offsets = map[position];
      steps_left = axis.extent - position % axis.extent;
    }
    for (; piece < pieces && task < last; ++piece, ++task) visit(offsets, piece);
    for (int i = 0; i < Tensors; ++i) offsets.values[i] += axis.strides[i];
  }
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
