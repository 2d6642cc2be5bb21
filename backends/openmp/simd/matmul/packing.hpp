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

/// The first `cols` columns of contiguous rows, in the order that they have in memory.
template <class Real, class T>
void pack_rows(const Matrix<const T>& block, Index cols, Real* room, Index stride) {
  constexpr Index width = panel_width<Real>;
  constexpr auto size = Index{sizeof(T)};
  const auto [data, rows, all_cols, row_stride, step] = block;
  const Index lead = divide_up(4096, all_cols * size) * row_stride * size;
  for (Index row = 0; row < rows; ++row) {
    const T* const from = data + row * row_stride;
    Real* to = room + row * width;
    for (Index col = 0; col < cols; col += width, to += stride) {
      HWY_UNROLL(4)
      for (Index i = 0; i < width; i += lanes<Real>) {
        if (i * size % cache_line == 0) prefetch(from + col + i, lead);
        store(load_as<Real>(from + col + i), to + i);
      }
    }
    prefetch(from + cols, lead);
  }
}

/// `block` as the `b` of a product, with each panel contiguous in `room`.
template <class Real>
Panels<Real> packed_panels(const Source& block, Real* room) {
  constexpr Index width = panel_width<Real>;
  const Index stride = pitch_for<Real>(block.rows * width);
  const Index whole = block.col_stride == 1 ? block.cols / width * width : 0;
  if (whole > 0) {
    with_element<Real>(block.type, [&]<class T>(T /*tag*/) {
      pack_rows(block.as<const T>(0), whole, room, stride);
    });
  }
  for (Index col = whole; col < block.cols; col += width) {
    load_block(block.part(0, col, block.rows, width),
               Dense<Real>{room + col / width * stride, width});
  }
  return {{room, width}, width, stride};
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
