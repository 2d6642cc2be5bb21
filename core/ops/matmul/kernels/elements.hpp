// Matrix products with a thread for each element of the output, or a few, and no scratch. The terms
// of a sum are the products themselves, for matrices so small that the first cache holds them, or
// the partial sums that split-K has left. A sum stays in a register, and reads each of its
// terms once.
#pragma once

#include "core/base/tuning.hpp"
#include "core/math/compensated_sum.hpp"
#include "core/ops/matmul/epilogue.hpp"

namespace quern::detail {

template <class Backend, class T>
struct Products {
  static constexpr int width = 1;

  QUERN_INLINE Pack<RealOf<T>, 1> sum(const MatmulProblem& problem, const Offsets<4>& offsets,
                                      Index /*batch*/, Index row, Index col) const {
    const auto a = problem.a.as<const T>(offsets[0]).from(row, 0);
    const auto b = problem.b.as<const T>(offsets[1]).from(col, 0);
    RealOf<T> total = 0;
    QUERN_UNROLL_BY(4)
    for (Index k = 0; k < a.cols; ++k) {
      total += Backend::widen(a.data[k * a.col_stride]) * Backend::widen(b.data[k * b.col_stride]);
    }
    return {total};
  }

  static Index count(const MatmulProblem& problem) { return problem.a.cols; }
};

/// `[batch, part, row, col]` in whole packs, added in the order of the parts.
template <class Backend, class Real>
struct PartialSums {
  static constexpr int width = pack_width<Real>;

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
        runs_of_row_(divide_up(problem.c.cols, Terms::width)),
        runs_(problem.batches.count * problem.c.rows * runs_of_row_) {}

  Index teams() const { return divide_up(runs_, threads * Tile.packs); }
  double work() const { return double(runs_) * double(terms_.count(problem_) + 16); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& /*scratch*/) const {
    QUERN_UNROLL_BY(1)
    for (int turn = 0; turn < Tile.packs; ++turn) {
      Index batch = (team.rank() * Tile.packs + turn) * threads + team.thread();
      if (batch >= runs_) return;
      const Index col = divmod(batch, runs_of_row_) * Terms::width;
      const Index row = divmod(batch, problem_.c.rows);
      const auto offsets = problem_.batches[batch];
      team.await_inputs();
      SumRun<Backend, RealOf<T>, Terms::width> run{terms_.sum(problem_, offsets, batch, row, col)};
      Epilogue<Backend, T>(problem_, offsets).finish(run, row, col);
    }
  }

 private:
  MatmulProblem problem_;
  Terms terms_;
  Index runs_of_row_;
  Index runs_;
};

}  // namespace quern::detail
