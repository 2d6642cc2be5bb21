// The softmaxes as a row formula. Memory would stand idle while the exponentials are taken, so that
// loop fetches the next tile. As in core/ops/softmax/formula.hpp, the sum of log_softmax leaves
// out the 1 of one maximum.
#pragma once

#include "backends/openmp/simd/patterns/rows.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
class SoftmaxFormula {
  using V = Vec<Real>;
  using Tile = RowTile<Real, SoftmaxProblem>;

 public:
  using Problem = SoftmaxProblem;
  static constexpr Index steps_across = 4;

  struct State {
    /// By Kahan's compensated summation, as a long row has very many tiles.
    HWY_INLINE void add(V term) {
      const V corrected = term - excess;
      const V sum = weights.sum + corrected;
      excess = (sum - weights.sum) - corrected;
      weights.sum = sum;
    }

    Weights<Real> weights;
    V excess;   ///< what rounding has added to the sum
    V visible;  ///< only this tells a row that is all hidden from one that is all -inf
    V ending;   ///< the factor of a weight, or the term that is added to a logarithm
  };

  /// Without rare options the scores stay unscaled, and the scale is in the exponent's rate.
  explicit SoftmaxFormula(const Problem& problem)
      : problem_(problem),
        is_lean_(!problem.is_general()),
        pending_scale_(is_lean_ ? problem.scale : 1),
        scale_log2_(scale_log2_of<Real>(pending_scale_)) {}

  State start() const {
    const V zero = zeros<Real>();
    return {
        {splat(lowest_finite<Real>), splat<Real>(problem_.logarithm ? -1 : 0)}, zero, zero, zero};
  }

  /// Even a fetch of a line that is there slows the exponentials, so most outputs go without.
  void apply(const Tile& tile) const {
    if (tile.output_comes_from_memory()) return apply(tile, tile.next_output());
    apply(tile, [](Index /*strand*/, Index /*step*/) {});
  }

  HWY_FLATTEN void absorb(const Tile& tile, State* states) const {
    const bool logarithm = problem_.logarithm;
    const auto absorb_all = [&](const Scores scores) {
      for (Index strand = 0; strand < scores.count(); ++strand) {
        State& state = states[strand];
        // A new maximum is soon rare, and the weights need not wait for a branch.
        const V largest = scores.largest(scores[strand]);
        const auto rises = state.weights.max < largest;
        V factor = splat<Real>(1);
        if (!hn::AllFalse(Tag<Real>(), rises)) {
          factor = state.weights.update_max(largest, splat(scale_log2_));
          state.excess *= factor;
        }
        if (logarithm) {
          // A new maximum is left out in place of the old one, whose weight is now `factor`.
          const V maxima = scores.count_maxima(strand, state.weights.max);
          state.add(hn::IfThenElse(rises, maxima - splat<Real>(1) + factor, maxima) +
                    scores.weigh_others(strand, state.weights, [](auto /*step*/) {}));
        } else {
          state.add(scores.exponentiate(strand, state.weights, [](auto /*step*/, V /*weight*/) {}));
        }
        state.visible += scores.visible_in(strand);
      }
    };
    const Scores scores = read(tile);
    if (!tile.across() || tile.length() != steps_across) return absorb_all(scores);
    // The same, but the compiler knows how short the strands are.
    absorb_all({{true, tile.rows(), steps_across},
                scores.values,
                scores.mask,
                scores.fetch,
                scores.scale,
                scores.scale_log2});
  }

  void merge(State& state, const State& other) const {
    const V ours = state.weights.update_max(other.weights.max, splat(scale_log2_));
    const V theirs = state.weights.weight(other.weights.max, splat(scale_log2_));
    state.weights.sum += other.weights.sum * theirs;
    if (problem_.logarithm) state.weights.sum += ours * theirs;  // the lesser maximum's weight
    state.visible += other.visible;
  }

  HWY_INLINE void conclude(const Strands<Real>& rows, State& state) const {
    const V one = splat<Real>(1);
    const auto is_hidden = state.visible == zeros<Real>();
    state.ending = problem_.logarithm
                       ? hn::Neg(rows.log1p(hn::IfThenZeroElse(is_hidden, state.weights.sum)))
                       : one / hn::IfThenElse(is_hidden, one, state.weights.sum);
  }

  HWY_FLATTEN void finish(const Tile& tile, const State* states) const {
    const Scores scores = read(tile);
    const Dense<Real> results = tile.output();
    const auto write = [&](const auto& result_of) {
      scores.map_by_strand(
          results,
          [&](V x, Index strand, Index step) {
            scores.fetch(strand, step);
            return result_of(x, states[strand]);
          },
          scores.values);
    };
    if (problem_.logarithm) {
      write([&](V x, const State& state) { return scores.logarithm(x, state); });
    } else {
      write([&](V x, const State& state) {
        return state.weights.weight(x, splat(scores.scale_log2)) * state.ending;
      });
    }
    commit(tile, results);
  }

 private:
  /// A tile's, with all that the loops over them need. As a local value, that stays in registers.
  struct Scores : Strands<Real> {
    HWY_INLINE Strand<const Real> operator[](Index strand) const {
      return this->of(values, strand);
    }

    /// Positive for each row that has a visible score.
    HWY_INLINE V visible_in(Index strand) const {
      return mask.data == nullptr ? splat<Real>(1) : this->largest(this->of(mask, strand));
    }

    /// Calls `use(step, weights)` for a strand, and returns the weights' sum.
    template <class Use>
    HWY_INLINE V exponentiate(Index strand, Weights<Real> state, const Use& use) const {
      const Strand<const Real> x = (*this)[strand];
      return this->sum([&](auto step) {
        fetch(strand, step);
        const V weight = state.weight(x[step], splat(scale_log2));
        use(step, weight);
        return weight;
      });
    }

    /// How many of a strand's scores are `max`, unless that is infinite.
    HWY_INLINE V count_maxima(Index strand, V max) const {
      const Strand<const Real> x = (*this)[strand];
      return this->sum([&](auto step) {
        return hn::IfThenElseZero(x[step] - max == zeros<Real>(), splat<Real>(1));
      });
    }

    /// Calls `visit(step)` for a strand, and returns the sum of all the other scores' weights.
    template <class Visit>
    HWY_INLINE V weigh_others(Index strand, Weights<Real> state, const Visit& visit) const {
      const Strand<const Real> x = (*this)[strand];
      return this->sum([&](auto step) {
        fetch(strand, step);
        visit(step);
        const V score = x[step];
        return hn::IfThenZeroElse(score - state.max == zeros<Real>(),
                                  state.weight(score, splat(scale_log2)));
      });
    }

    /// The halves' differences cannot overflow before the scale has shrunk them.
    HWY_INLINE V logarithm(V x, const State& state) const {
      const V half = splat<Real>(0.5);
      return hn::MulAdd(hn::MulSub(x, half, state.weights.max * half), splat(2 * scale),
                        state.ending);
    }

    Dense<const Real> values;
    Dense<const Real> mask;
    Fetcher fetch;
    Real scale;  ///< that they still lack
    Real scale_log2;
  };

  template <class Fetch>
  HWY_NOINLINE void apply(const Tile& tile, const Fetch fetch_output) const {
    const Scores scores = read(tile);
    const Dense<Real> results = tile.output();
    for (Index strand = 0; strand < scores.count(); ++strand) {
      const Strand<Real> y = scores.of(results, strand);
      State state{{scores.largest(scores[strand]), zeros<Real>()},
                  zeros<Real>(),
                  scores.visible_in(strand),
                  zeros<Real>()};
      if (problem_.logarithm) {
        state.weights.sum = scores.count_maxima(strand, state.weights.max) - splat<Real>(1) +
                            scores.weigh_others(strand, state.weights,
                                                [=](auto step) { fetch_output(strand, step); });
        conclude(scores, state);
        scores.for_each_step(
            [&](auto step) { y.set(step, scores.logarithm(scores[strand][step], state)); });
      } else {
        state.weights.sum = scores.exponentiate(strand, state.weights, [=](auto step, V weight) {
          fetch_output(strand, step);
          y.set(step, weight);
        });
        conclude(scores, state);
        scores.for_each_step([&](auto step) { y.set(step, y[step] * state.ending); });
      }
    }
    commit(tile, results);
  }

  HWY_INLINE Scores read(const Tile& tile) const {
    const Dense<const Real> mask =
        problem_.has(Problem::mask) ? tile.operand(Problem::mask, 1) : Dense<const Real>{};
    return {tile,
            is_lean_ ? tile.input() : with_options(tile, mask),
            mask,
            tile.next_input(),
            static_cast<Real>(pending_scale_),
            scale_log2_};
  }

  /// `scale * x + bias`, with -inf where the mask hides it.
  HWY_NOINLINE Dense<const Real> with_options(const Tile& tile, Dense<const Real> mask) const {
    const Dense<Real> values = tile.values();
    const V scale = splat(static_cast<Real>(problem_.scale));
    if (problem_.has(Problem::bias)) {
      tile.map(
          values, [&](V x, V bias) { return hn::MulAdd(scale, x, bias); }, tile.input(),
          tile.operand(Problem::bias, 0));
    } else {
      tile.map(
          values, [&](V x) { return scale * x; }, tile.input());
    }
    if (mask.data != nullptr)
      tile.map(
          values, [](V x, V flags) { return masked(x, flags); }, values, mask);
    return values;
  }

  HWY_NOINLINE void commit(const Tile& tile, Dense<Real> results) const {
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
  Real scale_log2_;
};

template <class Real>
void schedule(const Threads& threads, const SoftmaxProblem& problem) {
  RowSchedules<Real, SoftmaxFormula<Real>>(threads, problem).run();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
