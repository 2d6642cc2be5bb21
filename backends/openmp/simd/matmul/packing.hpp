// Brings blocks of any type and strides into the forms that the micro-kernel takes.
#pragma once

#include <cstdlib>

#include "backends/openmp/simd/matmul/product.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// `block` as the `a` of a product: where it lies if it `may_stay`, and otherwise in `room`, in the
/// order that it has in memory.
template <class Real>
Matrix<const Real> left_factor(const Source& block, bool may_stay, Real* room) {
  if (may_stay && block.holds<Real>()) return block.as<const Real>(0);
  const bool transposes = block.rows > 1 && block.row_stride != 0 &&
                          std::abs(block.row_stride) < std::abs(block.col_stride);
  const Source rows = transposes ? block.transposed() : block;
  const Dense<Real> copy{room, pitch_for<Real>(rows.cols)};
  load_rows(rows, copy);
  const Matrix<const Real> result{room, rows.rows, rows.cols, copy.pitch, 1};
  return transposes ? result.transposed() : result;
}

/// `block` as the `b` of a product, with each panel contiguous in `room`.
template <class Real>
Panels<Real> packed_panels(const Source& block, Real* room) {
  constexpr Index width = panel_width<Real>;
  const Index stride = block.rows * width;
  // A few rows at a time, if that is how the block lies in memory.
  const Index slab = block.is_column_major() ? block.rows : 16;
  for (Index row = 0; row < block.rows; row += slab) {
    for (Index col = 0; col < block.cols; col += width) {
      load_block(block.part(row, col, slab, width),
                 Dense<Real>{room + col / width * stride + row * width, width});
    }
  }
  return {{room, width}, width, stride};
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
