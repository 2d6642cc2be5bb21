// The norms as a row formula. rms_norm is layer_norm with the mean held at zero.
#pragma once

#include "backends/openmp/simd/rows.hpp"
#include "core/kernels/moments.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
class NormFormula {
  using V = Vec<Real>;
  using Tile = RowTile<Real, NormProblem>;

  struct LaneMath {
    static Real max(Real a, Real b) { return detail::max(a, b); }
    static Real quotient(Real sum, Real count) { return sum / count; }
  };
  using LaneMoments = Moments<LaneMath, Real>;

  /// The mean is `anchor + offset`, as in `Moments`.
  struct Summary {
    V anchor;
    V offset;
    V rstd;
  };

 public:
  using Problem = NormProblem;
  static constexpr Index steps_across = 32;

  struct State {
    LaneMoments moments[lanes<Real>];
    Summary summary;
  };

  explicit NormFormula(const Problem& problem)
      : problem_(problem), per_element_(1 / static_cast<Real>(problem.along.extent)) {}

  static State start() { return {{}, {zeros<Real>(), zeros<Real>(), zeros<Real>()}}; }

  void apply(const Tile& tile) const {
    const Dense<const Real> values = read(tile, true);
    write(tile, values, [&](Index strand) {
      const Deviations around = deviations_of(tile, values, strand, per_element_);
      const V offset = around.sum * splat(per_element_);
      const V squares = hn::NegMulAdd(around.sum, offset, around.squares);
      return summary_of(around.anchor, offset,
                        hn::IfThenZeroElse(squares < zeros<Real>(), squares));
    });
  }

  void absorb(const Tile& tile, State* states) const {
    const Dense<const Real> values = read(tile, false);
    const auto count = static_cast<Real>(tile.length());
    for (Index strand = 0; strand < tile.count(); ++strand) {
      const Deviations around = deviations_of(tile, values, strand, 1 / count);
      Real each[3][lanes<Real>];
      store(around.anchor, each[0]);
      store(around.sum, each[1]);
      store(around.squares, each[2]);
      for (int lane = 0; lane < lanes<Real>; ++lane) {
        states[strand].moments[lane].merge(
            LaneMoments::around(each[0][lane], count, each[1][lane], each[2][lane]));
      }
    }
  }

  static void merge(State& state, const State& other) {
    for (int lane = 0; lane < lanes<Real>; ++lane) state.moments[lane].merge(other.moments[lane]);
  }

  void conclude(const Tile& /*tile*/, State& state) const {
    const auto of_lanes = [&](Real LaneMoments::*member) {
      Real each[lanes<Real>];
      for (int lane = 0; lane < lanes<Real>; ++lane) each[lane] = state.moments[lane].*member;
      return load(each);
    };
    state.summary = summary_of(of_lanes(&LaneMoments::anchor), of_lanes(&LaneMoments::offset),
                               of_lanes(&LaneMoments::squares));
  }

  void finish(const Tile& tile, const State* states) const {
    write(tile, read(tile, true), [&](Index strand) { return states[strand].summary; });
  }

 private:
  /// The sums of the differences from a first estimate of the mean, and of their squares.
  struct Deviations {
    V anchor;
    V sum;
    V squares;
  };

  /// `x + residual`. The sum may overwrite either, so only the `last` reading stores it.
  Dense<const Real> read(const Tile& tile, bool last) const {
    if (!problem_.has(Problem::residual)) return tile.input();
    tile.map(
        tile.values(), [](V x, V residual) { return x + residual; }, tile.input(),
        tile.operand(Problem::residual));
    if (last && problem_.has(Problem::sum)) tile.commit(tile.values(), Problem::sum);
    return tile.values();
  }

  HWY_INLINE Deviations deviations_of(const Tile& tile, Dense<const Real> values, Index strand,
                                      Real per_element) const {
    const Strand<const Real> x = tile.of(values, strand);
    if (!problem_.centred) {
      return {zeros<Real>(), zeros<Real>(),
              tile.sum([&](Index step) { return x[step] * x[step]; })};
    }
    const V anchor = tile.sum([&](Index step) { return x[step]; }) * splat(per_element);
    tile.fill_ragged_end(tile.of(tile.values(), strand), anchor);  // ragged rows are a copy
    const Ahead ahead = tile.ahead(strand);
    const auto deviation = [&](Index step) { return x[step] - anchor; };
    return {anchor, tile.sum(deviation), tile.sum([&](Index step) {
              ahead.fetch(step);
              return deviation(step) * deviation(step);
            })};
  }

  HWY_INLINE Summary summary_of(V anchor, V offset, V squares) const {
    const V variance =
        hn::MulAdd(squares, splat(per_element_), splat(static_cast<Real>(problem_.eps)));
    return {anchor, offset, splat<Real>(1) / hn::Sqrt(variance)};
  }

  template <class SummaryOf>
  HWY_INLINE void write(const Tile& tile, Dense<const Real> values,
                        const SummaryOf& summary) const {
    const Dense<Real> results = tile.output();
    const Parameter weights(tile, Problem::weight, 0, problem_, 1);
    const Parameter biases(tile, Problem::bias, 1, problem_, -0.0);
    for (Index strand = 0; strand < tile.count(); ++strand) {
      const auto [anchor, offset, rstd] = summary(strand);
      const Strand<const Real> x = tile.of(values, strand);
      const Strand<const Real> weight = weights.of(tile, strand);
      const Strand<const Real> bias = biases.of(tile, strand);
      const Strand<Real> y = tile.of(results, strand);
      HWY_UNROLL(2)
      for (Index step = 0, end = tile.steps(); step < end; ++step) {
        y.set(step, hn::MulAdd((x[step] - anchor - offset) * rstd, weight[step], bias[step]));
      }
      const bool is_empty = problem_.along.extent == 0;
      tile.record(Problem::mean, strand, is_empty ? splat(not_a_number<Real>) : anchor + offset);
      tile.record(Problem::rstd, strand, rstd);
    }
    tile.commit(results);
  }

  /// A weight or a bias. One that is absent is a single vector that changes nothing.
  class Parameter {
   public:
    Parameter(const Tile& tile, int tensor, int slot, const Problem& problem, Real neutral) {
      if (problem.has(tensor)) block_ = tile.operand(tensor, slot);
      store(splat(neutral), neutral_);
    }

    Strand<const Real> of(const Tile& tile, Index strand) const {
      return block_.data == nullptr ? Strand<const Real>{neutral_, 0} : tile.of(block_, strand);
    }

   private:
    Dense<const Real> block_{};
    Real neutral_[lanes<Real>];
  };

  const Problem& problem_;
  Real per_element_;
};

template <class Real>
void schedule(const Threads& threads, const NormProblem& problem) {
  RowSchedules<Real, NormFormula<Real>>(threads, problem).run();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
