// `c (+)= a b^T` for a few rows of `a`, with vectors along the depth. The rows of `b` go straight
// from memory to registers, four side by side, and are read once from there.
#pragma once

#include "backends/openmp/simd/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

inline constexpr int dot_lines = 4;

/// The sum of a vector's 16-byte blocks.
template <class D>
HWY_INLINE auto sum_of_blocks(D /*tag*/, hn::Vec<D> values) {
  if constexpr (hn::MaxLanes(D()) == block_lanes<hn::TFromD<D>>) {
    return values;
  } else {
    constexpr hn::Half<D> half;
    return sum_of_blocks(half, hn::LowerHalf(half, values) + hn::UpperHalf(half, values));
  }
}

/// Stores the sum of each vector's lanes, or `adds` it.
template <class Real>
HWY_INLINE void store_sums(const Vec<Real> (&vectors)[dot_lines], Real* to, bool adds) {
  constexpr int size = block_lanes<Real>;
  constexpr hn::FixedTag<Real, size> block;
  HWY_UNROLL(2)
  for (int first = 0; first < dot_lines; first += size) {
    Vec<Real> square[size];
    HWY_UNROLL(4)
    for (int i = 0; i < size; ++i) square[i] = vectors[first + i];
    turn_blocks(Tag<Real>(), square);
    HWY_UNROLL(4)
    for (int i = 1; i < size; ++i) square[0] += square[i];
    const auto sums = sum_of_blocks(Tag<Real>(), square[0]);
    hn::StoreU(adds ? sums + hn::LoadU(block, to + first) : sums, block, to + first);
  }
}

/// Meanwhile it fetches what lies `ahead` bytes further on in `b`.
template <int Rows, class Real, class T>
HWY_INLINE void dot_tile(Dense<const Real> a, const T* const (&b)[dot_lines], Index depth,
                         Index ahead, Dense<Real> c, bool adds) {
  Vec<Real> sums[Rows][dot_lines];
  HWY_UNROLL(16)
  for (int i = 0; i < Rows * dot_lines; ++i) sums[i / dot_lines][i % dot_lines] = zeros<Real>();
  const auto add_products = [&](Index k, const auto& read) {
    HWY_UNROLL(4)
    for (int j = 0; j < dot_lines; ++j) {
      const Vec<Real> line = read(b[j] + k);
      HWY_UNROLL(4)
      for (int i = 0; i < Rows; ++i) sums[i][j] = hn::MulAdd(load(a[i] + k), line, sums[i][j]);
    }
  };
  Index k = 0;
  for (; k + lanes<Real> <= depth; k += lanes<Real>) {
    add_products(k, [&](const T* from) {
      prefetch(from, ahead);
      return load_as<Real>(from);
    });
  }
  if (k < depth) add_products(k, [&](const T* from) { return load_some<Real>(from, depth - k); });
  HWY_UNROLL(4)
  for (int i = 0; i < Rows; ++i) store_sums<Real>(sums[i], c[i], adds);
}

/// The rows of `b` must be contiguous, and those of `a` end in zeros. Each row of `c` is
/// overwritten up to `dot_lines` elements beyond its end.
template <class Real>
HWY_NOINLINE void dots(Readable<Real> a, Index rows, const Source& b, Dense<Real> c, bool adds) {
  with_element<Real>(b.type, [&]<class T>(T /*tag*/) {
    const Matrix<const T> all = b.as<const T>(0);
    const Index row_bytes = all.row_stride * Index{sizeof(T)};
    const Index depth_bytes = all.cols * Index{sizeof(T)};
    constexpr Index lead = 2048;
    const Index ahead = depth_bytes > lead ? 512 : row_bytes * max(lead / depth_bytes, dot_lines);
    for (Index col = 0; col < all.rows; col += dot_lines) {
      const T* lines[dot_lines];
      for (int j = 0; j < dot_lines; ++j) lines[j] = all.from(min(col + j, all.rows - 1), 0).data;
      Index row = 0;
      for (; row + 2 <= rows; row += 2) {
        dot_tile<2>(a.from(row), lines, all.cols, ahead, c.from(row, col), adds);
      }
      if (row < rows) dot_tile<1>(a.from(row), lines, all.cols, ahead, c.from(row, col), adds);
    }
  });
}

/// `block`, or its copy in `room` if its rows are not contiguous.
template <class Real>
Source with_contiguous_rows(const Source& block, Real* room) {
  if (block.col_stride == 1 || block.cols == 1) return block;
  const Dense<Real> copy{room, pitch_for<Real>(block.cols)};
  load_block(block, copy);
  return {{room, block.rows, block.cols, copy.pitch, 1}, *element_type_of<Real>()};
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
