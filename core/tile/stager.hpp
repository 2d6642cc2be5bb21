// Brings an operand from memory into its tile in scratch.
#pragma once

#include <numeric>

#include "core/tile/operand_tile.hpp"

namespace quern::detail {

/// Fills `OperandTile`s from an outer x depth matrix. The whole team, of `Threads`, must make each
/// call; `Backend::await_staging` tells when it is done. A `Position` holds the extents. With
/// `FineRows`, the rows of the tile in scratch are known to follow the matrix' smaller stride.
template <class Tile, int Threads, class Position, bool FineRows = false>
class Stager {
  using Backend = typename Tile::Backend;
  using T = typename Tile::Element;
  using Lines = typename Tile::Lines;
  static constexpr int rows = Tile::rows;
  static constexpr int cols = Tile::cols;
  static constexpr int width = pack_width<T>;
  static constexpr int lanes = std::gcd(Threads, cols / width);  ///< threads on one row
  static constexpr int rows_at_once = Threads / lanes;

 public:
  Stager() = default;
  QUERN_INLINE explicit Stager(const Matrix<const T>& source)
      : lines_(Tile::along_depth ? source : source.transposed()),
        is_packed_(has_packed_rows<width>(lines_)) {}

  /// Starts to copy what lies at `(outer, deep)`, which are multiples of a pack's width, with zeros
  /// where the matrix ends.
  QUERN_INLINE void stage(Tile& tile, Position outer, Position deep, unsigned thread) const {
    const Position row = Tile::along_depth ? outer : deep;
    const Position col = Tile::along_depth ? deep : outer;
    const Position rows_left = static_cast<Position>(lines_.rows) - row;
    const Position cols_left = static_cast<Position>(lines_.cols) - col;
    if (is_packed_ && rows_left >= rows && cols_left >= cols) {
      return stage_whole(tile, outer, deep, thread);
    }
    const int rows_present = clamp_to(rows_left, rows);
    const int cols_present = clamp_to(cols_left, cols);
    if (!is_packed_) {
      if constexpr (FineRows) {
        return stage_rows(tile.lines, lines_.from(row, col), rows_present, cols_present,
                          Backend::afresh(static_cast<int>(thread)));
      } else {
        return stage_elements(tile.lines, lines_.from(row, col), rows_present, cols_present,
                              thread);
      }
    }
    stage_packs(tile.lines, row, col, thread, [&](int r, int c) {
      return r < rows_present ? min(max(cols_present - c, 0), width) : 0;
    });
  }

  /// Whether a tile at the outer index 0 is made of whole packs, unless the depth ends in it.
  QUERN_INLINE bool starts_whole() const {
    return is_packed_ && (Tile::along_depth ? lines_.rows >= rows : lines_.cols >= cols);
  }

  /// As `stage`, with no branch, for a tile that is made of whole packs. It may come in shares.
  QUERN_INLINE void stage_whole(Tile& tile, Position outer, Position deep, unsigned thread,
                                int share = 0, int shares = 1) const {
    stage_packs(
        tile.lines, Tile::along_depth ? outer : deep, Tile::along_depth ? deep : outer, thread,
        [](int /*row*/, int /*col*/) { return width; }, share, shares);
  }

 private:
  template <class Count>
  QUERN_INLINE void stage_packs(Lines& target, Position corner_row, Position corner_col,
                                unsigned thread, const Count& count, int share = 0,
                                int shares = 1) const {
    const auto row = static_cast<int>(thread / lanes);
    const auto col = static_cast<int>(thread % lanes) * width;
    if (rows_at_once > rows && row >= rows) return;
    const Index stride = lines_.row_stride;
    const T* source = lines_.data + (row * stride + col) + (corner_row * stride + corner_col);
    QUERN_UNROLL
    for (int r = 0; r < rows; r += rows_at_once) {
      QUERN_UNROLL
      for (int c = 0; c < cols; c += lanes * width) {
        if (r * shares / rows != share) continue;
        Backend::stage(target.at({r, c}, {row, col}), source + c, count(row + r, col + c));
      }
      source += rows_at_once * stride;
    }
  }

  /// Element by element, so for any leading dimension. A thread keeps to its columns.
  QUERN_INLINE static void stage_rows(Lines& target, const Matrix<const T>& source,
                                      int rows_present, int cols_present, unsigned thread) {
    constexpr int across = min(Threads, cols);
    constexpr int down = Threads / across;
    const auto row = static_cast<int>(thread / across);
    if (down > rows && row >= rows) return;
    QUERN_UNROLL_BY(1)
    for (auto col = static_cast<int>(thread % across); col < cols; col += across) {
      const T* element = source.from(row, col).data;
      const int own_rows = col < cols_present ? rows_present - row : 0;
      QUERN_UNROLL_BY(8)
      for (int r = 0; r < rows; r += down, element += down * source.row_stride) {
        Backend::stage_element(r < own_rows, target.at({r, 0}, {row, col}), element);
      }
    }
  }

  /// For any strides. Neighbouring threads follow the smaller one.
  QUERN_INLINE static void stage_elements(Lines& target, const Matrix<const T>& source,
                                          int rows_present, int cols_present, unsigned thread) {
    const bool by_rows =
        max(source.col_stride, -source.col_stride) <= max(source.row_stride, -source.row_stride);
    QUERN_UNROLL_BY(4)
    for (unsigned i = thread; i < rows * cols; i += Threads) {
      const int row = static_cast<int>(by_rows ? i / cols : i % rows);
      const int col = static_cast<int>(by_rows ? i % cols : i / rows);
      target.elements[Lines::offset(row, col)] =
          row < rows_present && col < cols_present
              ? source.data[row * source.row_stride + col * source.col_stride]
              : T{};
    }
  }

  Matrix<const T> lines_;
  bool is_packed_;
};

}  // namespace quern::detail
