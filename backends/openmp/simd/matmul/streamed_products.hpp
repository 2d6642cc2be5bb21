// Products of a few rows `a` with a matrix `b` that goes from memory straight to registers, once.
// The rows of `b` must be contiguous. They are read in a few stretches side by side. With each
// load, they fetch what lies `lead` bytes further on.
#pragma once

#include <array>

#include "backends/openmp/simd/vector/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// One core draws more from memory by reading so many distant stretches at once than by reading
/// one. AVX-512 has the registers for more of them.
inline constexpr int stretches = HWY_MAX_BYTES < 64 ? 4 : 8;

/// How many bytes further on to fetch, while reading the rows of a matrix in order.
inline Index lead_in(const Source& rows) {
  const Index lead = 1024 / size_of(rows.type);
  return (rows.cols > lead ? lead : divide_up(lead, max(rows.cols, 1)) * rows.row_stride) *
         size_of(rows.type);
}

/// Calls `use(col, read)` for each vector of a row, where `read(row)` loads a row's.
template <class Real, class Use>
HWY_INLINE void for_each_vector(Index cols, Index lead, const Use& use) {
  Index col = 0;
  for (; col + lanes<Real> <= cols; col += lanes<Real>) {
    use(col, [&](const auto* row) {
      prefetch<Cache::first>(row + col, lead);
      return load_as<Real>(row + col);
    });
  }
  if (col < cols) use(col, [&](const auto* row) { return load_some<Real>(row + col, cols - col); });
}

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

/// The sum of each vector's lanes.
template <class Real>
HWY_INLINE std::array<Real, stretches> sums_of(const Vec<Real> (&vectors)[stretches]) {
  constexpr int size = block_lanes<Real>;
  std::array<Real, stretches> sums;
  HWY_UNROLL(4)
  for (int first = 0; first < stretches; first += size) {
    Vec<Real> square[size];
    HWY_UNROLL(4)
    for (int i = 0; i < size; ++i) square[i] = vectors[first + i];
    transpose_blocks(Tag<Real>(), square);
    HWY_UNROLL(4)
    for (int i = 1; i < size; ++i) square[0] += square[i];
    hn::StoreU(sum_of_blocks(Tag<Real>(), square[0]), hn::FixedTag<Real, size>(), &sums[first]);
  }
  return sums;
}

/// With the rows of `b` that lie `spacing` apart from `first` on, as far as there are any.
template <int Rows, class Real, class T>
HWY_INLINE void dot_tile(Dense<const Real> a, const Matrix<const T>& b, Index first, Index spacing,
                         Index lead, Dense<Real> c, bool adds) {
  const T* lines[stretches];
  Vec<Real> sums[Rows][stretches];
  HWY_UNROLL(8)
  for (int j = 0; j < stretches; ++j) {
    lines[j] = b.from(min(first + j * spacing, b.rows - 1), 0).data;
    HWY_UNROLL(2)
    for (int i = 0; i < Rows; ++i) sums[i][j] = zeros<Real>();
  }
  for_each_vector<Real>(b.cols, lead, [&](Index k, const auto& read) {
    HWY_UNROLL(8)
    for (int j = 0; j < stretches; ++j) {
      const Vec<Real> line = read(lines[j]);
      HWY_UNROLL(2)
      for (int i = 0; i < Rows; ++i) sums[i][j] = hn::MulAdd(load(a[i] + k), line, sums[i][j]);
    }
  });
  HWY_UNROLL(2)
  for (int i = 0; i < Rows; ++i) {
    const std::array totals = sums_of<Real>(sums[i]);
    for (Index j = 0, col = first; j < stretches && col < b.rows; ++j, col += spacing) {
      c[i][col] = adds ? c[i][col] + totals[j] : totals[j];
    }
  }
}

/// `c (+)= a b^T`. The rows of `a` must end in zeros, and so will those of `c`.
template <class Real>
HWY_NOINLINE void dots(Readable<Real> a, Index rows, const Source& b, Index lead, Dense<Real> c,
                       bool adds) {
  for (Index row = 0; row < rows && !adds; ++row) store(zeros<Real>(), c[row] + b.rows);
  with_element<Real>(b.type, [&]<class T>(T /*tag*/) {
    const Matrix<const T> lines = b.as<const T>(0);

    const Index spacing = divide_up(lines.rows, stretches);
    for (Index first = 0; first < spacing; ++first) {
      Index row = 0;
      for (; row + 2 <= rows; row += 2) {
        dot_tile<2>(a.from(row), lines, first, spacing, lead, c.from(row), adds);
      }
      if (row < rows) dot_tile<1>(a.from(row), lines, first, spacing, lead, c.from(row), adds);
    }
  });
}

/// `c[i] (+)= a[i] . b[i]` for each row. It fills `c` up to whole vectors and `stretches`.
template <class Real, class T>
HWY_NOINLINE void paired_dots(const Matrix<const T>& a, const Matrix<const T>& b, Real* c,
                              bool adds) {
  if (!adds) store(zeros<Real>(), c + (a.rows - 1) / lanes<Real> * lanes<Real>);
  const Index row_bytes = a.cols * Index{sizeof(T)};
  const Index lead = max(2048, stretches * row_bytes);
  for (Index first = 0; first < a.rows; first += stretches) {
    const T* lines[stretches][2];
    Vec<Real> sums[stretches];
    HWY_UNROLL(8)
    for (int j = 0; j < stretches; ++j) {
      lines[j][0] = a.from(min(first + j, a.rows - 1), 0).data;
      lines[j][1] = b.from(min(first + j, a.rows - 1), 0).data;
      sums[j] = zeros<Real>();
    }
    for_each_vector<Real>(a.cols, lead, [&](Index /*k*/, const auto& read) {
      HWY_UNROLL(8)
      for (int j = 0; j < stretches; ++j)
        sums[j] = hn::MulAdd(read(lines[j][0]), read(lines[j][1]), sums[j]);
    });
    const std::array totals = sums_of<Real>(sums);
    for (int j = 0; j < stretches; ++j) c[first + j] = adds ? c[first + j] + totals[j] : totals[j];
  }
}

/// Adds `Count` rows of `b` that lie `spacing` apart from `first` on.
template <int Rows, int Count, class Real, class T>
HWY_INLINE void blend_tile(Dense<const Real> a, const Matrix<const T>& b, Index first,
                           Index spacing, Index lead, Dense<Real> c) {
  const T* lines[Count];
  Vec<Real> factors[Rows][Count];
  HWY_UNROLL(8)
  for (int j = 0; j < Count; ++j) {
    lines[j] = b.from(first + j * spacing, 0).data;
    HWY_UNROLL(2)
    for (int i = 0; i < Rows; ++i) factors[i][j] = splat(a[i][first + j * spacing]);
  }
  for_each_vector<Real>(b.cols, lead, [&](Index col, const auto& read) {
    Vec<Real> sums[Rows];
    HWY_UNROLL(8)
    for (int j = 0; j < Count; ++j) {
      const Vec<Real> line = read(lines[j]);
      HWY_UNROLL(2)
      for (int i = 0; i < Rows; ++i) {
        sums[i] = j == 0 ? factors[i][j] * line : hn::MulAdd(factors[i][j], line, sums[i]);
      }
    }
    HWY_UNROLL(2)
    for (int i = 0; i < Rows; ++i) store(sums[i] + load(c[i] + col), c[i] + col);
  });
}

/// `c (+)= a b`, with the sums in the first cache.
template <class Real>
HWY_NOINLINE void blends(Readable<Real> a, Index rows, const Source& b, Index lead, Dense<Real> c,
                         bool adds) {
  for (Index row = 0; row < rows && !adds; ++row) {
    for (Index col = 0; col < b.cols; col += lanes<Real>) store(zeros<Real>(), c[row] + col);
  }
  with_element<Real>(b.type, [&]<class T>(T /*tag*/) {
    const Matrix<const T> lines = b.as<const T>(0);

    const Index spacing = lines.rows / stretches;
    for (Index first = 0; first < spacing; ++first) {
      Index row = 0;
      for (; row + 2 <= rows; row += 2) {
        blend_tile<2, stretches>(a.from(row), lines, first, spacing, lead, c.from(row));
      }
      if (row < rows)
        blend_tile<1, stretches>(a.from(row), lines, first, spacing, lead, c.from(row));
    }
    for (Index loose = spacing * stretches; loose < lines.rows; ++loose) {
      for (Index row = 0; row < rows; ++row) {
        blend_tile<1, 1>(a.from(row), lines, loose, 0, lead, c.from(row));
      }
    }
  });
}

/// How often `blends` adds to each sum, for so many rows of `b`.
constexpr Index additions_of_blends(Index rows) { return rows / stretches + rows % stretches; }

/// Up to so many rows, `blends` is faster than the micro-kernel.
inline constexpr Index most_blended_rows = 4;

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
