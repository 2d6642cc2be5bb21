// How a matrix product's output is cut into tiles, and their order.
#pragma once

#include "core/ops/matmul/problem.hpp"
#include "core/tile/runs.hpp"

namespace quern::detail {

struct OutputTile {
  Index batch;
  Index part;
  Index row;
  Index col;
};

class OutputTiles {
 public:
  OutputTiles(const MatmulProblem& problem, int rows, int cols)
      : OutputTiles(problem, rows, cols, divide_up(problem.c.rows, rows),
                    divide_up(problem.c.cols, cols)) {}

  QUERN_INLINE Index count() const { return count_; }

  /// Tiles are numbered column by column within bands of rows, so that those under way together
  /// cover a near square, and share most of their operands in the cache. An `int` must be able to
  /// hold the count.
  template <class Position>
  QUERN_INLINE OutputTile at(Position number) const {
    const auto [output, in_output] = of_output_[number];
    const auto [batch, part] = parts_[output];
    const auto [band, in_band] = of_band_[in_output];
    const auto [col, row] = (band < last_band_ ? band_rows_ : last_rows_)[in_band];
    const Position first_row = band * static_cast<Position>(band_rows_.length());
    return {batch, part, Index{first_row + row} * rows_, Index{col} * cols_};
  }

  QUERN_INLINE OutputTile operator[](Index number) const {
    if (count_ < Index{1} << 31) [[likely]] {
      return at(static_cast<int>(number));
    }
    return at(number);
  }

 private:
  OutputTiles(const MatmulProblem& problem, int rows, int cols, Index row_tiles, Index col_tiles)
      : rows_(rows),
        cols_(cols),
        band_rows_(min(2048 / rows, row_tiles)),
        last_band_((row_tiles - 1) / band_rows_.length()),
        last_rows_(row_tiles - last_band_ * band_rows_.length()),
        of_band_(band_rows_.length() * col_tiles),
        of_output_(row_tiles * col_tiles),
        parts_(problem.parts.count),
        count_(of_output_.length() * problem.parts.count * problem.batches.count) {}

  int rows_;
  int cols_;
  Runs band_rows_;
  Index last_band_;
  Runs last_rows_;
  Runs of_band_;
  Runs of_output_;
  Runs parts_;
  Index count_;
};

}  // namespace quern::detail
