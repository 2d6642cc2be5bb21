// Matrix products with a thread for each element of the output, or a few, and no scratch. They are
// so small that the first cache holds their operands. A sum stays in a register.
#pragma once

#include "core/base/tuning.hpp"
#include "core/ops/matmul/epilogue.hpp"

namespace quern::detail {

/// A thread has `Width` columns. They are as far apart as a subgroup is wide, unless the batches
/// are the output's finest axis: then they are adjacent, and the lanes take adjacent batches.
template <class Backend, class T, LineTile Tile, int Width>
class ElementMatmul {
  using Real = RealOf<T>;
  static constexpr int lanes = Backend::subgroup_width;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  struct Scratch {};

  explicit ElementMatmul(const MatmulProblem& problem)
      : problem_(problem),
        by_batches_(problem.has_finest_batches()),
        step_(Width == 1 || by_batches_ ? 1 : lanes, lanes),
        blocks_of_row_(divide_up(problem.c.cols, Width * step_.value())),
        runs_(problem.batches.count * problem.c.rows * blocks_of_row_ * step_.value()) {}

  Index teams() const { return divide_up(runs_, threads * Tile.packs); }
  Footprints inputs() const { return problem_.inputs(); }
  double work() const { return double(runs_) * double(Width * problem_.a.cols + 16); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    QUERN_UNROLL_BY(1)
    for (int turn = 0; turn < Tile.packs; ++turn) {
      const Index number = (team.rank() * Tile.packs + turn) * threads + team.thread();
      if (number >= runs_) return;
      const auto [batch, row, col] = place_of(number);
      if (Width > 1 && col >= problem_.c.cols) continue;
      const auto offsets = problem_.batches[batch];
      team.await_inputs();
      if (Width > 1 && !by_batches_) {
        finish<lanes>(offsets, row, col);
      } else {
        finish<1>(offsets, row, col);
      }
    }
  }

 private:
  struct Place {
    Index batch;
    Index row;
    Index col;
  };

  /// Spaced runs are for a few long rows, so the threads take all the rows of a block of columns
  /// together, in the order of the output's memory.
  QUERN_INLINE Place place_of(Index number) const {
    if (by_batches_) {
      const Index batch = divmod(number, problem_.batches.count);
      const Index row = divmod(number, problem_.c.rows);
      return {batch, row, number * Width};
    }
    if constexpr (Width == 1) {
      const Index col = divmod(number, blocks_of_row_);
      const Index row = divmod(number, problem_.c.rows);
      return {number, row, col};
    } else {
      const auto rows = static_cast<unsigned>(problem_.c.rows);
      const auto own = static_cast<unsigned>(divmod(number, Index{rows} * lanes));
      const Index first = divmod(number, blocks_of_row_) * Width * lanes;
      if (problem_.c.col_stride == 1) return {number, own / lanes, first + own % lanes};
      return {number, own % rows, first + own / rows};
    }
  }

  template <int Step>
  QUERN_INLINE void finish(const Offsets<4>& offsets, Index row, Index col) const {
    const auto a = problem_.a.as<const T>(offsets[0]).from(row, 0);
    const auto b = problem_.b.as<const T>(offsets[1]).from(col, 0);
    const int cols = clamp_to(b.rows, Width * Step);
    SumRun<Backend, Real, Width> run{{}, {Step, Step}, static_cast<int>(col) & (Step - 1)};
    [[maybe_unused]] constexpr int in_flight = Width > 4 ? 2 : 4;
    QUERN_UNROLL_BY(in_flight)
    for (Index k = 0; k < a.cols; ++k) {
      const auto left = Backend::widen(a.data[k * a.col_stride]);
      const T* right = b.from(0, k).data;
      QUERN_UNROLL
      for (int j = 0; j < Width; ++j) {
        if (j > 0) right = Backend::step(right, Step * b.row_stride);
        if (j == 0 || j * Step < cols) run.sums.words[j] += left * Backend::widen(*right);
      }
    }
    Epilogue<Backend, T>(problem_, offsets).finish(run, row, col);
  }

  MatmulProblem problem_;
  bool by_batches_;
  PowerOfTwo step_;  ///< between a thread's columns
  Index blocks_of_row_;
  Index runs_;
};

}  // namespace quern::detail
