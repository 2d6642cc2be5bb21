// How a matrix product's output is cut into tiles, and their order.
#pragma once

#include "core/ops/matmul/problem.hpp"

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
      : rows_(rows),
        cols_(cols),
        band_rows_(2048 / rows),
        row_tiles_(divide_up(problem.c.rows, rows)),
        col_tiles_(divide_up(problem.c.cols, cols)),
        parts_(problem.parts.count),
        count_(row_tiles_ * col_tiles_ * parts_ * problem.batches.count) {}

  QUERN_INLINE Index count() const { return count_; }

  /// Tiles are numbered column by column within bands of rows, so that those under way together
  /// cover a near square, and share most of their operands in the cache.
  QUERN_INLINE OutputTile operator[](Index number) const {
    Index band = divmod(number, row_tiles_ * col_tiles_);
    const Index part = divmod(number, parts_);
    Index col = divmod(band, band_rows_ * col_tiles_);
    const Index band_start = band * band_rows_;
    const Index row = band_start + divmod(col, min(band_rows_, row_tiles_ - band_start));
    return {number, part, row * rows_, col * cols_};
  }

 private:
  int rows_;
  int cols_;
  int band_rows_;
  Index row_tiles_;
  Index col_tiles_;
  Index parts_;
  Index count_;
};

}  // namespace quern::detail
