// The softmaxes as a row formula. Memory would stand idle while the exponentials are taken, so that
// loop fetches the next tile.
#pragma once

#include "backends/openmp/simd/rows.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
class SoftmaxFormula {
  using V = Vec<Real>;
  using Tile = RowTile<Real, SoftmaxProblem>;

 public:
  using Problem = SoftmaxProblem;
  static constexpr Index steps_across = 8;

  struct State {
    Weights<Real> weights;
    V visible;  ///< only this tells a row that is all hidden from one that is all -inf
    V ending;   ///< the factor of a weight, or the term that is added to a logarithm
  };

  /// Without rare options the scores stay unscaled, and the scale is in the exponent's rate.
  explicit SoftmaxFormula(const Problem& problem)
      : problem_(problem),
        is_lean_(!problem.has_rare_options()),
        pending_scale_(is_lean_ ? problem.scale : 1),
        rate_(rate_of<Real>(pending_scale_)) {}

  static State start() { return {no_weights<Real>(), zeros<Real>(), zeros<Real>()}; }

  void apply(const Tile& tile) const {
    const Scores scores = read(tile);
    const Dense<Real> results = tile.output();
    for (Index strand = 0; strand < tile.count(); ++strand) {
      const Strand<const Real> x = tile.of(scores.values, strand);
      const Strand<Real> y = tile.of(results, strand);
      State state{
          {tile.largest(x), zeros<Real>()}, visible_in(tile, scores, strand), zeros<Real>()};
      if (problem_.logarithm) {
        state.weights.sum = weigh(tile, strand, x, state.weights, [](Index, V) {});
        conclude(tile, state);
        write_logarithms(tile, x, y, state);
      } else {
        state.weights.sum =
            weigh(tile, strand, x, state.weights, [y](Index step, V w) { y.set(step, w); });
        conclude(tile, state);
        const V factor = state.ending;
        HWY_UNROLL(4)
        for (Index step = 0, end = tile.steps(); step < end; ++step) y.set(step, y[step] * factor);
      }
    }
    commit(tile, results);
  }

  void absorb(const Tile& tile, State* states) const {
    const Scores scores = read(tile);
    for (Index strand = 0; strand < tile.count(); ++strand) {
      const Strand<const Real> x = tile.of(scores.values, strand);
      State& state = states[strand];
      state.weights.raise(tile.largest(x), splat(rate_));
      state.weights.sum += weigh(tile, strand, x, state.weights, [](Index, V) {});
      state.visible += visible_in(tile, scores, strand);
    }
  }

  void merge(State& state, const State& other) const {
    state.weights.merge(other.weights, splat(rate_));
    state.visible += other.visible;
  }

  HWY_INLINE void conclude(const Tile& tile, State& state) const {
    const V one = splat<Real>(1);
    const V sum = hn::IfThenElse(state.visible == zeros<Real>(), one, state.weights.sum);
    state.ending = problem_.logarithm ? hn::Neg(tile.log(sum)) : one / sum;
  }

  void finish(const Tile& tile, const State* states) const {
    const Scores scores = read(tile);
    const Dense<Real> results = tile.output();
    for (Index strand = 0; strand < tile.count(); ++strand) {
      const Strand<const Real> x = tile.of(scores.values, strand);
      const Strand<Real> y = tile.of(results, strand);
      if (problem_.logarithm) {
        write_logarithms(tile, x, y, states[strand]);
      } else {
        weigh(tile, strand, x, states[strand].weights,
              [y, factor = states[strand].ending](Index step, V w) { y.set(step, w * factor); });
      }
    }
    commit(tile, results);
  }

 private:
  struct Scores {
    Dense<const Real> values;
    Dense<const Real> mask;
  };

  /// `scale * x + bias`, with -inf where the mask hides it and beyond the rows' ends.
  Scores read(const Tile& tile) const {
    Scores scores{tile.input(), {}};
    if (is_lean_ && !tile.are_ragged()) return scores;

    const Dense<Real> values = tile.values();
    const V hidden = splat(-infinity<Real>);
    const V scale = splat(static_cast<Real>(problem_.scale));
    if (problem_.has(Problem::bias)) {
      tile.map(
          values, [&](V x, V bias) { return hn::MulAdd(scale, x, bias); }, scores.values,
          tile.operand(Problem::bias));
    } else if (!is_lean_) {
      tile.map(
          values, [&](V x) { return scale * x; }, scores.values);
    }
    if (problem_.has(Problem::mask)) {
      scores.mask = tile.operand(Problem::mask, 1);
      tile.map(
          values, [&](V x, V flag) { return hn::IfThenElse(flag == zeros<Real>(), hidden, x); },
          values, scores.mask);
    }
    for (Index strand = 0; strand < tile.count(); ++strand) {
      tile.fill_ragged_end(tile.of(values, strand), hidden);
    }
    return {values, scores.mask};
  }

  /// Positive for each row that has a visible score.
  HWY_INLINE V visible_in(const Tile& tile, const Scores& scores, Index strand) const {
    return scores.mask.data == nullptr ? splat<Real>(1)
                                       : tile.largest(tile.of(scores.mask, strand));
  }

  /// Calls `use(step, weights)` for a strand, and returns the weights' sum.
  template <class Use>
  HWY_INLINE V weigh(const Tile& tile, Index strand, Strand<const Real> x, Weights<Real> state,
                     const Use& use) const {
    const V rate = splat(rate_);
    const Ahead ahead = tile.ahead(strand);
    return tile.sum([&](Index step) {
      ahead.fetch(step);
      const V weight = state.weight(x[step], rate);
      use(step, weight);
      return weight;
    });
  }

  /// The halves' differences cannot overflow before the scale has shrunk them.
  HWY_INLINE void write_logarithms(const Tile& tile, Strand<const Real> x, Strand<Real> y,
                                   const State& state) const {
    const V half = splat<Real>(0.5);
    const V origin = state.weights.max * half;
    const V factor = splat(static_cast<Real>(2 * pending_scale_));
    const V shift = state.ending;
    for (Index step = 0, end = tile.steps(); step < end; ++step) {
      y.set(step, hn::MulAdd(hn::MulSub(x[step], half, origin), factor, shift));
    }
  }

  void commit(const Tile& tile, Dense<Real> results) const {
    if (problem_.dropout.is_on()) {
      const V gain = splat(static_cast<Real>(problem_.dropout.gain));
      tile.map(
          results, [&](V y, V kept) { return y * (kept * gain); }, results,
          tile.kept(problem_.dropout, Problem::index));
    }
    tile.commit(results);
  }

  const Problem& problem_;
  bool is_lean_;
  double pending_scale_;
  Real rate_;
};

template <class Real>
void schedule(const Threads& threads, const SoftmaxProblem& problem) {
  RowSchedules<Real, SoftmaxFormula<Real>>(threads, problem).run();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
