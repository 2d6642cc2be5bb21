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
    const Values values = read(tile, true);
    write(tile, values, [&](Index strand) {
      const Deviations around = deviations_of(values, strand, per_element_);
      const V offset = around.sum * splat(per_element_);
      const V squares = hn::NegMulAdd(around.sum, offset, around.squares);
      return summary_of(around.anchor, offset,
                        hn::IfThenZeroElse(squares < zeros<Real>(), squares));
    });
  }

  void absorb(const Tile& tile, State* states) const {
    const Values values = read(tile, false);
    const auto count = static_cast<Real>(tile.length());
    for (Index strand = 0; strand < values.count(); ++strand) {
      const Deviations around = deviations_of(values, strand, 1 / count);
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

  /// A tile's, with all that the loops over them need. As a local value, that stays in registers.
  struct Values : Strands<Real> {
    Dense<const Real> block;
    Fetcher fetch_input;
    Fetcher fetch_output;
  };

  HWY_INLINE Values read(const Tile& tile, bool last) const {
    return {tile, problem_.has(Problem::residual) ? with_residual(tile, last) : tile.input(),
            tile.next_input(), last ? tile.own_output() : tile.idle()};
  }

  /// `x + residual`. The sum may overwrite either, so only the `last` reading stores it.
  Dense<const Real> with_residual(const Tile& tile, bool last) const {
    tile.map(
        tile.values(), [](V x, V residual) { return x + residual; }, tile.input(),
        tile.operand(Problem::residual, 2));
    if (last && problem_.has(Problem::sum)) tile.commit(tile.values(), Problem::sum);
    return tile.values();
  }

  HWY_INLINE Deviations deviations_of(const Values& values, Index strand, Real per_element) const {
    const Strand<const Real> x = values.of(values.block, strand);

    V anchor = zeros<Real>();
    V sum = zeros<Real>();
    if (problem_.centred) {
      anchor = values.sum([&](auto step) { return x[step]; }) * splat(per_element);
      sum = values.sum([&](auto step) {
        values.fetch_output(strand, step);
        return x[step] - anchor;
      });
    }
    return {anchor, sum, values.sum([&](auto step) {
              values.fetch_input(strand, step);
              const V deviation = x[step] - anchor;
              return deviation * deviation;
            })};
  }

  HWY_INLINE Summary summary_of(V anchor, V offset, V squares) const {
    const V variance =
        hn::MulAdd(squares, splat(per_element_), splat(static_cast<Real>(problem_.eps)));
    return {anchor, offset, splat<Real>(1) / hn::Sqrt(variance)};
  }

  template <class SummaryOf>
  HWY_INLINE void write(const Tile& tile, const Values& values, const SummaryOf& summary) const {
    const Dense<Real> results = tile.output();
    const bool records = problem_.has(Problem::mean) || problem_.has(Problem::rstd);
    const Parameter weights(tile, Problem::weight, 0, problem_, 1);
    const Parameter biases(tile, Problem::bias, 1, problem_, -0.0);
    for (Index strand = 0; strand < values.count(); ++strand) {
      const Summary row = summary(strand);
      const Strand<const Real> x = values.of(values.block, strand);
      const Strand<const Real> weight = weights.of(values, strand);
      const Strand<const Real> bias = biases.of(values, strand);
      const Strand<Real> y = values.of(results, strand);
      values.for_each_step([&](auto step) {
        const V normalised = (x[step] - row.anchor - row.offset) * row.rstd;
        y.set(step, hn::MulAdd(normalised, weight[step], bias[step]));
      });
      if (!records) continue;
      const bool is_empty = problem_.along.extent == 0;
      tile.record(Problem::mean, strand,
                  is_empty ? splat(not_a_number<Real>) : row.anchor + row.offset);
      tile.record(Problem::rstd, strand, row.rstd);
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

    Strand<const Real> of(const Strands<Real>& rows, Index strand) const {
      return block_.data == nullptr ? Strand<const Real>{neutral_, 0} : rows.of(block_, strand);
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
