// The gradients of the softmaxes over rows. With `p = softmax(s)` worked out again from the scores,
// and `g` the upstream gradient after the mask and dropout,
//
//   softmax: ds = p * (g - sum(p * g))        log_softmax: ds = g - p * sum(g)
//
// and the gradient of `x` is `scale * ds`. A saved result would be read no faster, and in 16 bits
// has lost too much. A row with no finite score gets zeros.
#pragma once

#include <optional>
#include <string_view>

#include "core/ops/softmax/scores.hpp"
#include "core/patterns/rows/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

template <class Math, class V, bool General>
class SoftmaxBackwardFormula;

struct SoftmaxBackwardProblem : Rows<6, 2> {
  static constexpr int bias = 1;
  static constexpr int mask = 2;
  static constexpr int index = 3;  ///< holds no data: its offsets are the logical indices
  static constexpr int grad_y = 4;
  static constexpr int grad_lse = 5;
  static constexpr int side = 6;  ///< gets `ds`, or `p`
  using Streams = TensorSet<x, grad_y, y>;
  using MayBeFloat = TensorSet<bias, grad_y, side, y>;
  static constexpr double filler = -infinity<double>;

  template <class Tuning>
  using Tiles = typename Tuning::RowGradients;
  template <class Math, class V, bool General>
  using Formula = SoftmaxBackwardFormula<Math, V, General>;

  QUERN_INLINE bool is_general() const {
    return has(bias) || has(mask) || has(grad_lse) || has(side) || dropout.is_on() ||
           is_extreme_scale(scale);
  }

  double scale;
  double result_factor;  ///< of `ds`
  DropoutDraw dropout;
  bool side_gets_weights;
  bool logarithm = false;
  Index first_index = 0;
};

/// They have at least one dimension. `grad_x` has elements, and the others broadcast to it.
struct SoftmaxBackwardTensors {
  TensorRef x;
  TensorRef grad_y;
  std::optional<TensorRef> index = std::nullopt;
  std::optional<TensorRef> grad_lse = std::nullopt;     ///< of each row's log-sum-exp
  std::optional<TensorRef> grad_scores = std::nullopt;  ///< an output, unless the next is
  std::optional<TensorRef> weights = std::nullopt;
  TensorRef grad_x;
};

SoftmaxBackwardProblem softmax_backward_rows(std::string_view operation,
                                             const SoftmaxBackwardTensors& tensors,
                                             const SoftmaxOptions& options);

template <class Math, class V, bool General>
class SoftmaxBackwardFormula {
  using Problem = SoftmaxBackwardProblem;
  using Real = ScalarOf<V>;

 public:
  struct State : SoftmaxState<Math, V> {
    V dot = V{};  ///< the sum of the gradients, which are weighted unless it is for the logarithm
  };

  struct Summary {
    V max;
    V normaliser;
    V mean;  ///< what the weights take from the gradients
  };

  explicit SoftmaxBackwardFormula(const Problem& problem)
      : scoring_(problem.scale),
        factor_(static_cast<Real>(problem.result_factor)),
        gain_(static_cast<Real>(problem.dropout.gain)),
        is_plain_(!problem.logarithm) {}

  template <class Part>
  QUERN_INLINE void apply(const Part& part) const {
    const auto scores = scoring_.read(part);
    const auto gradients = gradients_of(part);
    auto weights = part.values();
    const auto summaries = part.per_row([&](const auto& row) {
      State state;
      add(state, row, scores, gradients, [&](auto i, V weight) { return weights.set(i, weight); });
      return summary_of(state);
    });
    write(part, summaries, gradients, [&](auto i, const Summary& /*row*/) { return weights[i]; });
  }

  template <class Part>
  QUERN_INLINE void absorb(const Part& part, State* states) const {
    const auto scores = scoring_.read(part);
    const auto gradients = gradients_of(part);
    part.for_each_row([&](const auto& row) {
      State state = states[row.index];
      add(state, row, scores, gradients, [&](auto /*i*/, V weight) { return weight; });
      states[row.index] = state;
    });
  }

  QUERN_INLINE void merge(State& state, const State& other) const {
    update_max(state, other.max);
    const V theirs = state.weight(other.max, scoring_.scale_log2);
    state.sum += other.sum * theirs;
    state.dot += is_plain_ ? other.dot * theirs : other.dot;
  }

  QUERN_INLINE Summary summary_of(const State& state) const {
    const V normaliser = state.normaliser();
    return {state.max, normaliser, is_plain_ ? state.dot * normaliser : state.dot};
  }

  template <class Part>
  QUERN_INLINE static void record(const Part& /*part*/, const Summary* /*summaries*/) {}

  template <class Part>
  QUERN_INLINE void finish(const Part& part, const Summary* summaries) const {
    const auto scores = scoring_.read(part);
    write(part, summaries, gradients_of(part), [&](auto i, const Summary& row) {
      return scoring_.weight_at(half_of(scores[i]) - row.max);
    });
  }

 private:
  /// A function of the place.
  template <class Part>
  QUERN_INLINE auto gradients_of(const Part& part) const {
    const auto upstream = part.load(Problem::grad_y);
    if constexpr (General) {
      const Problem& problem = part.problem();
      const auto is_visible = part.flags(Problem::mask);
      const auto is_kept = part.kept(problem.dropout, Problem::index, problem.first_index);
      return [=, gain = gain_](auto i) -> V {
        const V kept = is_kept[i] ? upstream[i] * gain : 0;
        return is_visible[i] ? kept : 0;
      };
    } else {
      return [=](auto i) -> V { return upstream[i]; };
    }
  }

  /// A score of -inf stops any gradient, if it may have come from a bias or an empty part.
  QUERN_INLINE static V weighted(V weight, V value) {
    if constexpr (General) value = weight == 0 ? 0 : value;
    return weight * value;
  }

  QUERN_INLINE void update_max(State& state, V candidate) const {
    const V factor = state.update_max(candidate, scoring_.scale_log2);
    if (is_plain_) state.dot *= factor;
  }

  template <class Row, class Scores, class Gradients, class Keep>
  QUERN_INLINE void add(State& state, const Row& row, const Scores& scores,
                        const Gradients& gradients, const Keep& keep) const {
    update_max(state, half_of(row.max([&](auto i) { return scores[i]; })));
    const TwoSums<V> sums = row.sum([&](auto i) {
      const V weight = keep(i, scoring_.weight_at(half_of(scores[i]) - state.max));
      return TwoSums<V>{weight, is_plain_ ? weighted(weight, gradients(i)) : gradients(i)};
    });
    state.sum += sums.a;
    state.dot += sums.b;
  }

  template <class Part, class Summaries, class Gradients, class Weight>
  QUERN_INLINE void write(const Part& part, const Summaries& summaries, const Gradients& gradients,
                          const Weight& weight) const {
    const auto of_score = [&](auto i, const Summary& row, V mean) {
      const V share = weight(i, row) * row.normaliser;
      if (is_plain_) return weighted(share, gradients(i) - mean);
      return Math::multiply_add(-share, mean, row.normaliser == 0 ? 0 : gradients(i));
    };
    if constexpr (General) {
      const auto of_lse = part.statistic(Problem::grad_lse);
      const auto with_lse = [&](auto i, const Summary& row) {
        return of_score(i, row, row.mean - of_lse[part.row_of(i)]);
      };
      if (part.problem().has(Problem::side)) {
        part.store(Problem::side, [&](auto i) {
          const Summary& row = summaries[part.row_of(i)];
          return part.problem().side_gets_weights ? weight(i, row) * row.normaliser
                                                  : with_lse(i, row);
        });
      }
      part.output(summaries,
                  [&](auto i, const Summary& row) { return with_lse(i, row) * factor_; });
    } else {
      part.output(summaries,
                  [&](auto i, const Summary& row) { return of_score(i, row, row.mean) * factor_; });
    }
  }

  RowScores<Math, V, General> scoring_;
  Real factor_;
  Real gain_;
  bool is_plain_;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
