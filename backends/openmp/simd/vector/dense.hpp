// Rows in scratch, and the loops that copy a matrix of a known type to and from them. These avoid
// partial vectors, which are slow to store on AMD's processors and everywhere for 16-bit types: a
// row's last vector overlaps the one before, and a short row's runs on into the next row.
#pragma once

#include <type_traits>

#include "backends/openmp/simd/threads.hpp"
#include "backends/openmp/simd/vector/vector.hpp"
#include "core/base/layout.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// Rows that are read and written in whole vectors. With a smaller pitch they overlap, and the last
/// needs a vector's room after it.
template <class Real>
struct Dense {
  Real* operator[](Index row) const { return data + row * pitch; }
  Dense from(Index row, Index col = 0) const { return {data + row * pitch + col, pitch}; }
  operator Dense<const Real>() const { return {data, pitch}; }

  Real* data;
  Index pitch;
};

template <class Real>
using Readable = Dense<const std::type_identity_t<Real>>;

/// Room for a row of `cols`. Long rows get an odd number of cache lines, so that a column spreads
/// over all of a cache's sets.
template <class Real>
constexpr Index pitch_for(Index cols) {
  constexpr Index line = cache_line / sizeof(Real);
  return cols < 4 * line ? in_whole_vectors<Real>(cols) : (divide_up(cols, line) | 1) * line;
}

/// How many of a matrix's short rows have a whole vector of its own elements at their start.
template <class Real, class T>
Index rows_before_last_vector(const Matrix<T>& block) {
  const bool is_gapless = block.col_stride == 1 && block.row_stride == block.cols;
  return is_gapless ? max(block.rows - (lanes<Real> - 1) / block.cols, 0) : 0;
}

template <class Real, class T>
HWY_INLINE void load_long_rows(const Matrix<const T>& block, Dense<Real> to) {
  const auto [data, rows, cols, row_stride, step] = block;
  const Index loose = cols % lanes<Real>;
  for (Index row = 0; row < rows; ++row) {
    const T* const from = data + row * row_stride;
    HWY_UNROLL(2)
    for (Index col = 0; col < cols - loose; col += lanes<Real>) {
      store(load_as<Real>(from + col), to[row] + col);
    }
    if (loose == 0) continue;
    store(zeros<Real>(), to[row] + cols - loose);
    store(load_as<Real>(from + cols - lanes<Real>), to[row] + cols - lanes<Real>);
  }
}

template <class Real, class T>
HWY_INLINE void load_short_rows(const Matrix<const T>& block, Dense<Real> to) {
  const auto [data, rows, cols, row_stride, step] = block;
  const auto in_row = hn::FirstN(Tag<Real>(), cols);
  Index row = 0;
  for (const Index most = rows_before_last_vector<Real>(block); row < most; ++row) {
    store(hn::IfThenElseZero(in_row, load_as<Real>(data + row * cols)), to[row]);
  }
  Vec<Real> values = zeros<Real>();
  for (; row < rows; ++row) {
    if (row == 0 || row_stride != 0) values = load_some<Real>(data + row * row_stride, cols);
    store(values, to[row]);
  }
}

/// Each row repeats one element.
template <class Real, class T>
HWY_INLINE void load_repeating_rows(const Matrix<const T>& block, Dense<Real> to) {
  const auto [data, rows, cols, row_stride, step] = block;
  const Index last = (cols - 1) / lanes<Real> * lanes<Real>;
  const auto in_last = hn::FirstN(Tag<Real>(), cols - last);
  for (Index row = 0; row < rows; ++row) {
    const Vec<Real> same = splat(load_one<Real>(data + row * row_stride));
    for (Index col = 0; col < last; col += lanes<Real>) store(same, to[row] + col);
    store(hn::IfThenElseZero(in_last, same), to[row] + last);
  }
}

template <class Real, class T>
HWY_INLINE void load_strided_rows(const Matrix<const T>& block, Dense<Real> to) {
  const auto [data, rows, cols, row_stride, step] = block;
  for (Index row = 0; row < rows; ++row) {
    const T* const from = data + row * row_stride;
    if constexpr (std::is_same_v<T, Real>) {
      store(zeros<Real>(), to[row] + (cols - 1) / lanes<Real> * lanes<Real>);
      HWY_UNROLL(4)
      for (Index col = 0; col < cols; ++col) to[row][col] = from[col * step];
    } else {
      for (Index col = 0; col < cols; col += lanes<Real>) {
        store(load_some<Real>(from + col * step, cols - col, step), to[row] + col);
      }
    }
  }
}

/// Fills each row's last vector up with zeros, except where the pitch puts the next row there.
template <class Real, class T>
HWY_NOINLINE void load_matrix(const Matrix<const T>& block, Dense<Real> to) {
  if (block.cols == 0) return;
  if (block.cols == 1 || block.col_stride == 0) return load_repeating_rows(block, to);
  if (block.col_stride != 1) return load_strided_rows(block, to);
  block.cols < lanes<Real> ? load_short_rows(block, to) : load_long_rows(block, to);
}

template <class Real, class T>
HWY_NOINLINE void store_matrix(Readable<Real> from, const Matrix<T>& block) {
  const auto [data, rows, cols, row_stride, step] = block;
  if (cols == 0) return;
  if (step == 1 && cols >= lanes<Real>) {
    const Index last = cols - lanes<Real>;
    for (Index row = 0; row < rows; ++row) {
      T* const to = data + row * row_stride;
      HWY_UNROLL(2)
      for (Index col = 0; col < last; col += lanes<Real>) store(load(from[row] + col), to + col);
      store(load(from[row] + last), to + last);
    }
    return;
  }
  Index row = 0;
  for (const Index most = rows_before_last_vector<Real>(block); row < most; ++row) {
    store(load(from[row]), data + row * cols);
  }
  for (; row < rows; ++row) {
    T* const to = data + row * row_stride;
    if constexpr (std::is_same_v<T, Real>) {
      for (Index col = 0; col < cols; ++col) to[col * step] = from[row][col];
    } else {
      for (Index col = 0; col < cols; col += lanes<Real>) {
        store_some(load(from[row] + col), to + col * step, cols - col, step);
      }
    }
  }
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
