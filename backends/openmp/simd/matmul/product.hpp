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

#include "backends/openmp/simd/vector/blocks.hpp"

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

  Dense<const Real> first;
  Index width;
  Index stride;  ///< from panel to panel
};

template <class Real, int Rows, int Vectors>
void multiply_tile(const Real* a, Index row_stride, Index depth_stride, Index depth,
                   const Dense<const Real>& panel, const Dense<Real>& c, bool adds) {
  Vec<Real> sums[Rows][Vectors];
  HWY_UNROLL(8)
  for (int i = 0; i < Rows; ++i) {
    HWY_UNROLL(4)
    for (int j = 0; j < Vectors; ++j) {
      sums[i][j] = zeros<Real>();
      if (j * HWY_MAX_BYTES % cache_line == 0) prefetch(c[i], j * HWY_MAX_BYTES);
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
  const Dense<Real> to = c;
  HWY_UNROLL(8)
  for (int i = 0; i < Rows; ++i) {
    HWY_UNROLL(4)
    for (int j = 0; j < Vectors; ++j) {
      Real* const place = to[i] + j * lanes<Real>;
      store(adds ? sums[i][j] + load(place) : sums[i][j], place);
    }
  }
}

constexpr int widest_tile(Index rows) { return rows <= 2 ? most_vectors : panel_vectors; }

template <class Real, int... Shape>
constexpr auto tiles_by_shape(std::integer_sequence<int, Shape...> /*shapes*/) {
  return std::array{
      &multiply_tile<Real, Shape / most_vectors + 1,
                     min(Shape % most_vectors + 1, widest_tile(Shape / most_vectors + 1))>...};
}

/// A block that the next product will need, to be fetched a little at a time during this one.
class Upcoming {
 public:
  explicit Upcoming(const Source& block = {})
      : rows_(block.is_column_major() ? block.transposed() : block),
        size_(size_of(block.type)),
        row_bytes_(rows_.col_stride == 1 ? rows_.cols * size_ : 0) {}

  Index lines() const { return rows_.rows * (row_bytes_ / cache_line + 1); }

  HWY_INLINE void fetch(Index count) {
    for (; count > 0 && row_ < rows_.rows; --count) {
      prefetch(rows_.data, row_ * rows_.row_stride * size_ + byte_);
      byte_ += cache_line;
      if (byte_ <= row_bytes_) continue;
      byte_ = 0;
      ++row_;
    }
  }

 private:
  Source rows_;
  Index size_;
  Index row_bytes_;
  Index row_ = 0;
  Index byte_ = 0;
};

/// `cols` are those of `b` and `c`. Unless it `adds`, `c` is not read.
template <class Real>
HWY_NOINLINE void multiply(const Matrix<const Real>& a, const Panels<Real>& b, Index cols,
                           Dense<Real> c, bool adds, Upcoming upcoming = Upcoming()) {
  static constexpr auto tiles =
      tiles_by_shape<Real>(std::make_integer_sequence<int, tile_rows * most_vectors>());
  const Index lines = upcoming.lines();
  const Index lines_of_tile =
      lines == 0
          ? 0
          : divide_up(lines, divide_up(a.rows, tile_rows) * divide_up(cols, panel_width<Real>));
  for (Index row = 0; row < a.rows;) {
    // Two middling tiles are faster than a full and a thin one.
    const Index left = a.rows - row;
    const Index rows = left > tile_rows && left < tile_rows + 4 ? left / 2 : min(left, tile_rows);
    const Index step = min(widest_tile(rows) * lanes<Real>, b.width);
    const Index hop = step == b.width ? b.stride : step;
    Dense<const Real> panel = b.first;
    for (Index col = 0; col < cols; col += step) {
      const Index vectors = divide_up(min(cols - col, step), lanes<Real>);
      upcoming.fetch(lines_of_tile);
      tiles[(rows - 1) * most_vectors + vectors - 1](a.data + row * a.row_stride, a.row_stride,
                                                     a.col_stride, a.cols, panel, c.from(row, col),
                                                     adds);
      if (col + step < cols) panel.data += hop;
    }
    row += rows;
  }
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
