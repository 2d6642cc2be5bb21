// One operand of a matrix product in scratch, and the stager that brings it there.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/kernels/layout.hpp"
#include "core/kernels/pack.hpp"

namespace quern::detail {

/// An operand has an outer index, which survives in the product, and a depth, which is summed
/// over. This says which of them is contiguous.
enum class Contiguous : std::uint8_t { depth, outer };

/// How to lay out in scratch an operand that lies in memory as `in_memory` says.
template <class Backend>
constexpr Contiguous staged_as(Contiguous in_memory) {
  return Backend::staging_transposes ? Contiguous::outer : in_memory;
}

template <class Backend, class T, int Outer, int Depth, Contiguous Order>
class OperandTile {
 public:
  static constexpr int depth = Depth;
  static constexpr bool along_depth = Order == Contiguous::depth;

  QUERN_INLINE const T* at(int outer, int deep) const {
    return tile_.elements + (along_depth ? Tile::offset(outer, deep) : Tile::offset(deep, outer));
  }

  /// Starts to copy the corner of `source`, an outer x depth matrix, with zeros where it ends. The
  /// whole team, of `Threads`, must call this; `Backend::await_staging` tells when it is done.
  template <int Threads>
  QUERN_INLINE void stage(int thread, const Matrix<const T>& source) {
    const Matrix<const T> lines = along_depth ? source : source.transposed();
    const bool packed = lines.col_stride == 1 && lines.row_stride % width == 0 &&
                        misalignment<width>(lines.data) == 0;
    if (!packed) {
      stage_elements<Threads>(thread, lines);
    } else if (lines.rows >= rows && lines.cols >= cols) {
      stage_packs<Threads, true>(thread, lines);
    } else {
      stage_packs<Threads, false>(thread, lines);
    }
  }

 private:
  static constexpr int rows = along_depth ? Outer : Depth;
  static constexpr int cols = along_depth ? Depth : Outer;
  static constexpr int width = pack_width<T>;
  using Tile = typename Backend::template Tile<T, rows, cols>;

  template <int Threads, bool Whole>
  QUERN_INLINE void stage_packs(int thread, const Matrix<const T>& lines) {
    constexpr int lanes = min(Threads, cols / width);  // threads on one row
    constexpr int rows_at_once = Threads / lanes;
    const int first_row = thread / lanes;
    const int first_col = thread % lanes * width;
    const int rows_present = clamp_to(lines.rows, rows);
    const int cols_present = clamp_to(lines.cols, cols);
    if (rows_at_once > rows && first_row >= rows) return;

    const T* source = lines.data + first_row * lines.row_stride + first_col;
    QUERN_UNROLL
    for (int r = 0; r < rows; r += rows_at_once) {
      QUERN_UNROLL
      for (int c = 0; c < cols; c += lanes * width) {
        const int row = first_row + r;
        const int col = first_col + c;
        const int count = Whole                ? width
                          : row < rows_present ? min(max(cols_present - col, 0), width)
                                               : 0;
        Backend::stage(tile_.elements + Tile::offset(row, col), source + c, count);
      }
      source += rows_at_once * lines.row_stride;
    }
  }

  /// For any strides. Neighbouring threads follow the smaller one.
  template <int Threads>
  QUERN_INLINE void stage_elements(int thread, const Matrix<const T>& lines) {
    const bool by_rows =
        max(lines.col_stride, -lines.col_stride) <= max(lines.row_stride, -lines.row_stride);
    const int rows_present = clamp_to(lines.rows, rows);
    const int cols_present = clamp_to(lines.cols, cols);
    QUERN_UNROLL_BY(4)
    for (unsigned i = thread; i < rows * cols; i += Threads) {
      const int row = static_cast<int>(by_rows ? i / cols : i % rows);
      const int col = static_cast<int>(by_rows ? i % cols : i / rows);
      tile_.elements[Tile::offset(row, col)] =
          row < rows_present && col < cols_present
              ? lines.data[row * lines.row_stride + col * lines.col_stride]
              : T{};
    }
  }

  Tile tile_;
};

}  // namespace quern::detail
