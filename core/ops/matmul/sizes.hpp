// The sizes of a matrix product, as the plans ask for them.
#pragma once

#include "core/ops/matmul/choice.hpp"

namespace quern::detail {

struct ProductSizes {
  explicit ProductSizes(const MatmulProblem& problem)
      : batches(problem.batches.count),
        rows(problem.c.rows),
        cols(problem.c.cols),
        shorter(min(rows, cols)),
        longer(max(rows, cols)),
        depth(problem.a.cols),
        size(size_of(problem.type)) {}

  double outputs() const { return double(batches) * double(rows) * double(cols); }
  double products() const { return outputs() * double(depth); }

  /// For tiles of so many rows and columns.
  Index teams(Index tile_rows, Index tile_cols) const {
    return divide_up(rows, tile_rows) * divide_up(cols, tile_cols) * batches;
  }

  /// For `vector_across`, with so many `lanes` across the longer side.
  Index teams_across(Index lanes) const {
    return divide_up(longer, lanes * pack_bytes / size) * divide_up(shorter, thinnest_product) *
           batches;
  }

  Index batches;
  Index rows;
  Index cols;
  Index shorter;  ///< of those two
  Index longer;
  Index depth;
  int size;  ///< of an element
};

}  // namespace quern::detail
