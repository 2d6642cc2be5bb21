// The register micro-kernel, on which matmul and attention are built: `c (+)= a b`.
//
//   a   has any strides, as its elements are broadcast one at a time
//   b   has rows of whole vectors, in panels of some columns each
//   c   has rows of whole vectors
//
// Up to six rows by `panel_vectors` vectors of sums stay in registers over the whole depth. They
// start at zero and are added to `c` at the end, so a long sum is one of blocks.
#pragma once

#include <array>
#include <utility>

#include "backends/openmp/simd/matmul/upcoming.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

inline constexpr int tile_rows = 6;

/// With 32 registers or with 16.
inline constexpr int panel_vectors = HWY_MAX_BYTES == 64 || HWY_ARCH_ARM_A64 ? 4 : 2;

/// One or two rows take wider tiles, for enough independent sums.
inline constexpr int most_vectors = 4;

template <class Real>
inline constexpr Index panel_width = panel_vectors* lanes<Real>;

template <class Real>
struct Panels {
  /// One panel that is as wide as it needs to be.
  static Panels of(Dense<const Real> rows) { return {rows, Index{1} << 40, 0}; }

  /// `col` is a whole number of panels, unless there is only one.
  Panels from(Index col) const {
    const Index offset = width == panel_width<Real> ? col / panel_width<Real> * stride : col;
    return {first.from(0, offset), width, stride};
  }

  Dense<const Real> first;
  Index width;
  Index stride;  ///< from panel to panel
};

template <class Real, int Rows, int Vectors>
HWY_INLINE void multiply_tile(const Real* a, Index row_stride, Index depth_stride, Index depth,
                              Dense<const Real> panel, Dense<Real> c, Index lead, bool adds) {
  Vec<Real> sums[Rows][Vectors];
  HWY_UNROLL(8)
  for (int i = 0; i < Rows; ++i) {
    HWY_UNROLL(4)
    for (int j = 0; j < Vectors; ++j) {
      sums[i][j] = zeros<Real>();
      if (j * HWY_MAX_BYTES % cache_line == 0) prefetch(c[i], lead + j * HWY_MAX_BYTES);
    }
  }
  const auto [b, pitch] = panel;
  HWY_UNROLL(2)
  for (Index k = 0; k < depth; ++k) {
    Vec<Real> row[Vectors];
    HWY_UNROLL(4)
    for (int j = 0; j < Vectors; ++j) row[j] = load(b + k * pitch + j * lanes<Real>);
    HWY_UNROLL(8)
    for (int i = 0; i < Rows; ++i) {
      const Vec<Real> factor = splat(a[i * row_stride + k * depth_stride]);
      HWY_UNROLL(4)
      for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(factor, row[j], sums[i][j]);
    }
  }
  HWY_UNROLL(8)
  for (int i = 0; i < Rows; ++i) {
    HWY_UNROLL(4)
    for (int j = 0; j < Vectors; ++j) {
      Real* const place = c[i] + j * lanes<Real>;
      store(adds ? sums[i][j] + load(place) : sums[i][j], place);
    }
  }
}

/// `count` tiles side by side, whose columns of `b` lie `hop` apart.
template <class Real, int Rows, int Vectors>
void multiply_tiles(const Matrix<const Real>& a, Index row, const Dense<const Real>& b, Index hop,
                    const Dense<Real>& c, Index count, bool adds) {
  const auto [data, rows, depth, row_stride, depth_stride] = a;
  const Dense<const Real> from{b.data, b.pitch};
  const Dense<Real> to{c.data, c.pitch};
  // A shallow tile would end before its own lines of `c` had come.
  const Index lead = depth <= 32 ? 8 * cache_line : 0;
  for (Index tile = 0; tile < count; ++tile) {
    multiply_tile<Real, Rows, Vectors>(data + row * row_stride, row_stride, depth_stride, depth,
                                       from.from(0, tile * hop),
                                       to.from(0, tile * Vectors * lanes<Real>), lead, adds);
  }
}

constexpr int widest_tile(Index rows) { return rows <= 2 ? most_vectors : panel_vectors; }

template <class Real, int... Shape>
constexpr auto tiles_by_shape(std::integer_sequence<int, Shape...> /*shapes*/) {
  return std::array{
      &multiply_tiles<Real, Shape / most_vectors + 1,
                      min(Shape % most_vectors + 1, widest_tile(Shape / most_vectors + 1))>...};
}

template <class Real>
constexpr Index tiles_in(Index rows, Index cols) {
  return divide_up(rows, tile_rows) * divide_up(cols, panel_width<Real>);
}

/// `cols` are those of `b` and `c`. Unless it `adds`, `c` is not read.
template <class Real>
HWY_NOINLINE void multiply(const Matrix<const Real>& a, const Panels<Real>& b, Index cols,
                           Dense<Real> c, bool adds, Upcoming* upcoming = nullptr) {
  static constexpr auto tiles =
      tiles_by_shape<Real>(std::make_integer_sequence<int, tile_rows * most_vectors>());
  const Index vectors = divide_up(cols, lanes<Real>);
  const Index at_once = a.cols <= 64 ? 32 : 1;  // deep tiles let the fetches in between them
  for (Index row = 0; row < a.rows;) {
    // Two middling tiles are faster than a full and a thin one.
    const Index left = a.rows - row;
    const Index rows = left > tile_rows && left < tile_rows + 4 ? left / 2 : min(left, tile_rows);
    const Index widest = min(widest_tile(rows), b.width / lanes<Real>);
    const Index hop = widest * lanes<Real> == b.width ? b.stride : widest * lanes<Real>;
    const auto run = [&](Index first, Index count, Index width) {
      if (upcoming != nullptr) upcoming->fetch(count);
      tiles[(rows - 1) * most_vectors + width - 1](a, row, b.first.from(0, first * hop), hop,
                                                   c.from(row, first * widest * lanes<Real>), count,
                                                   adds);
    };
    const Index whole = widest == most_vectors ? vectors / most_vectors : vectors / panel_vectors;
    for (Index first = 0; first < whole; first += at_once)
      run(first, min(at_once, whole - first), widest);
    if (whole * widest < vectors) run(whole, 1, vectors - whole * widest);
    row += rows;
  }
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
