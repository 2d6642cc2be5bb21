// Matrix product. A team owns one tile of the output, which stays in its subgroups' registers.
// Panels of the two operands pass through a ring of stages in scratch, so that later steps arrive
// while the present one is multiplied. Each operand is read once for each tile of the other.
#pragma once

#include "core/kernels/matmul_problem.hpp"
#include "core/kernels/operand_tile.hpp"
#include "core/kernels/register_tile.hpp"
#include "core/kernels/tiles.hpp"

namespace quern::detail {

template <class Backend, class T, MatmulTile Tile, Contiguous AOrder, Contiguous BOrder>
class TiledMatmul {
  using Real = RealOf<T>;
  static constexpr int subgroup_rows = Tile.rows / Tile.subgroups.rows;
  static constexpr int subgroup_cols = Tile.cols / Tile.subgroups.cols;
  static constexpr int block_depth = 4096;  ///< of the inner level of a two-level sum
  using Sum = RegisterTile<Backend, T, subgroup_rows, subgroup_cols>;

 public:
  static constexpr int threads =
      Tile.subgroups.rows * Tile.subgroups.cols * Backend::subgroup_width;
  static constexpr int resident_teams = Tile.resident_teams;

  struct Scratch {
    OperandTile<Backend, T, Tile.rows, Tile.depth, AOrder> a[Tile.stages];
    OperandTile<Backend, T, Tile.cols, Tile.depth, BOrder> b[Tile.stages];
  };

  explicit TiledMatmul(const MatmulProblem& problem)
      : problem_(problem),
        row_tiles_(divide_up(problem.c.rows, Tile.rows)),
        col_tiles_(divide_up(problem.c.cols, Tile.cols)) {}

  Index teams() const { return row_tiles_ * col_tiles_ * problem_.batches.count; }
  double work() const {
    return double(teams()) * Tile.rows * Tile.cols * (problem_.a.cols + Tile.depth) / 8;
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    Index rank = team.rank();
    const auto [first_row, first_col] = corner_of(take_digit(rank, row_tiles_ * col_tiles_));
    const auto batch = problem_.batches[rank];
    const auto a = problem_.a.as<const T>(batch[0]).from(first_row, 0);
    const auto b = problem_.b.as<const T>(batch[1]).from(first_col, 0);

    const int thread = team.thread();
    const int subgroup = thread / Backend::subgroup_width;
    const int row = subgroup / Tile.subgroups.cols * subgroup_rows;
    const int col = subgroup % Tile.subgroups.cols * subgroup_cols;

    const auto fetch = [&](Index deep, int stage) {
      if (deep < a.cols) {
        scratch.a[stage].template stage<threads>(thread, a.from(0, deep));
        scratch.b[stage].template stage<threads>(thread, b.from(0, deep));
      }
      Backend::commit_staging();
    };

    constexpr int ahead = Tile.stages - 1;
    QUERN_UNROLL_BY(1)
    for (int stage = 0; stage < ahead; ++stage) fetch(stage * Tile.depth, stage);

    const int lane = thread % Backend::subgroup_width;
    Sum sum(lane);
    Sum earlier_blocks(lane);
    int present = 0;
    int spent = ahead;
    for (Index deep = 0; deep < a.cols; deep += Tile.depth) {
      Backend::template await_staging<ahead - 1>();
      team.barrier();  // the present stage is here, and everybody has left the spent one
      fetch(deep + ahead * Tile.depth, spent);
      sum.add_product(scratch.a[present], row, scratch.b[present], col);
      spent = present;
      present = present == ahead ? 0 : present + 1;
      if (Tile.two_level_sum && (deep + Tile.depth) % block_depth == 0) earlier_blocks.take(sum);
    }
    if (Tile.two_level_sum && a.cols + Tile.depth > block_depth) sum.take(earlier_blocks);

    const auto alpha = static_cast<Real>(problem_.alpha);
    const auto beta = static_cast<Real>(problem_.beta);
    sum.store(problem_.c.as<T>(batch[2]).from(first_row + row, first_col + col), beta != 0,
              [&](int /*i*/, Real product, Real old) { return alpha * product + beta * old; });
  }

 private:
  struct Corner {
    Index row;
    Index col;
  };

  /// Tiles are numbered column by column within bands of a few rows, so that the teams that run
  /// together cover a near square, and share most of their operands in the cache.
  QUERN_INLINE Corner corner_of(Index tile) const {
    constexpr int band_rows = 16;
    Index in_band = take_digit(tile, band_rows * col_tiles_);
    const Index band_start = tile * band_rows;
    const Index row = band_start + take_digit(in_band, min(band_rows, row_tiles_ - band_start));
    return {row * Tile.rows, in_band * Tile.cols};
  }

  MatmulProblem problem_;
  Index row_tiles_;
  Index col_tiles_;
};

}  // namespace quern::detail
