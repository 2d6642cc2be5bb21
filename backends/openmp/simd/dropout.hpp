// Dropout's mask for a block, from the draws that all back ends share.
#pragma once

#include "backends/openmp/simd/blocks.hpp"
#include "core/kernels/dropout.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// Which elements are kept, as a block of flags in `room`. Element `(row, col)` has the logical
/// index `first + row * row_stride + col * col_stride`.
inline Source draw_kept(const DropoutDraw& dropout, Index first, Index rows, Index cols,
                        Index row_stride, Index col_stride, bool* room) {
  if (row_stride == 1 && col_stride != 1) {  // one draw serves four adjacent indices
    return draw_kept(dropout, first, cols, rows, col_stride, row_stride, room).transposed();
  }
  const std::uint64_t offset = dropout.read_offset();
  constexpr int batch = 32;
  for (Index row = 0; row < rows; ++row) {
    for (Index col = 0; col < cols; col += batch) {
      const int count = clamp_to(cols - col, batch);
      const unsigned bits =
          dropout.kept(offset, first + row * row_stride + col * col_stride, col_stride, count);
      for (int i = 0; i < count; ++i) room[row * cols + col + i] = (bits >> i & 1) != 0;
    }
  }
  return {{room, rows, cols, cols, 1}, ElementType::boolean};
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
