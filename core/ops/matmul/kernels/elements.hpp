// Matrix products with a thread for each element of the output, or a few, and no scratch. The terms
// of a sum are the products themselves, for matrices so small that the first cache holds them, or
// the partial sums that split-K has left. A sum stays in a register, and reads each of its
// terms once.
#pragma once

#include "core/base/tuning.hpp"
#include "core/math/compensated_sum.hpp"
#include "core/ops/matmul/epilogue.hpp"

namespace quern::detail {

/// A thread has `Width` columns, as far apart as a subgroup is wide.
template <class Backend, class T, int Width = 1>
struct Products {
  static constexpr int width = Width;
  static constexpr int step = Width == 1 ? 1 : Backend::subgroup_width;

  QUERN_INLINE Pack<RealOf<T>, Width> sum(const MatmulProblem& problem, const Offsets<4>& offsets,
                                          Index /*batch*/, Index row, Index col) const {
    const auto a = problem.a.as<const T>(offsets[0]).from(row, 0);
    const auto b = problem.b.as<const T>(offsets[1]).from(col, 0);
    const int cols = clamp_to(b.rows, Width * step);
    Pack<RealOf<T>, Width> totals{};
    QUERN_UNROLL_BY(4)
    for (Index k = 0; k < a.cols; ++k) {
      const auto left = Backend::widen(a.data[k * a.col_stride]);
      QUERN_UNROLL
      for (int j = 0; j < Width; ++j) {
        if (j == 0 || j * step < cols)
          totals.words[j] += left * Backend::widen(*b.from(j * step, k).data);
      }
    }
    return totals;
  }

  static Index count(const MatmulProblem& problem) { return Width * problem.a.cols; }
};

/// `[batch, part, row, col]` in whole packs, added in the order of the parts.
template <class Backend, class Real>
struct PartialSums {
  static constexpr int width = pack_width<Real>;
  static constexpr int step = 1;

  QUERN_INLINE Pack<Real, width> sum(const MatmulProblem& /*problem*/,
                                     const Offsets<4>& /*offsets*/, Index batch, Index row,
                                     Index col) const {
    const Real* first = data + batch * parts.count * parts.stride + row * row_stride + col;
    CompensatedSum<Real> totals[width];
    QUERN_UNROLL_BY(8)
    for (int part = 0; part < static_cast<int>(parts.count); ++part) {
      const auto terms = Backend::template load<width>(first + part * parts.stride);
      QUERN_UNROLL
      for (int j = 0; j < width; ++j) totals[j].add(terms[j]);
    }
    return Pack<Real, width>::generate([&](int j) { return totals[j].value(); });
  }

  Index count(const MatmulProblem& /*problem*/) const { return parts.count; }

  const Real* data;
  Index row_stride;
  DepthParts parts;
};

template <class Backend, class T, LineTile Tile, class Terms>
class ElementMatmul {
 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  struct Scratch {};

  ElementMatmul(const MatmulProblem& problem, const Terms& terms)
      : problem_(problem),
        terms_(terms),
        blocks_of_row_(divide_up(problem.c.cols, block_cols)),
        runs_(problem.batches.count * problem.c.rows * blocks_of_row_ * Terms::step) {}

  Index teams() const { return divide_up(runs_, threads * Tile.packs); }
  double work() const { return double(runs_) * double(terms_.count(problem_) + 16); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    QUERN_UNROLL_BY(1)
    for (int turn = 0; turn < Tile.packs; ++turn) {
      Index batch = (team.rank() * Tile.packs + turn) * threads + team.thread();
      if (batch >= runs_) return;
      const auto [row, col] = take_place(batch);
      if (Terms::step > 1 && col >= problem_.c.cols) continue;
      const auto offsets = problem_.batches[batch];
      team.await_inputs();
      SumRun<Backend, RealOf<T>, Terms::width> run{terms_.sum(problem_, offsets, batch, row, col),
                                                   {Terms::step, Terms::step}};
      Epilogue<Backend, T>(problem_, offsets).finish(run, row, col);
    }
  }

 private:
  static constexpr int block_cols = Terms::width * Terms::step;

  struct Place {
    Index row;
    Index col;
  };

  /// Of a run, whose number becomes that of its batch. Spaced runs are for a few long rows, so the
  /// threads take all the rows of a block of columns together, in the order of the output's memory.
  QUERN_INLINE Place take_place(Index& number) const {
    if constexpr (Terms::step == 1) {
      const Index col = divmod(number, blocks_of_row_) * block_cols;
      return {divmod(number, problem_.c.rows), col};
    } else {
      const auto rows = static_cast<unsigned>(problem_.c.rows);
      const auto own = static_cast<unsigned>(divmod(number, rows * Terms::step));
      const Index first = divmod(number, blocks_of_row_) * block_cols;
      if (problem_.c.col_stride == 1) return {own / Terms::step, first + own % Terms::step};
      return {own % rows, first + own / rows};
    }
  }

  MatmulProblem problem_;
  Terms terms_;
  Index blocks_of_row_;
  Index runs_;
};

}  // namespace quern::detail
