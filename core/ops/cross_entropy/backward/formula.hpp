// The gradient of the cross-entropy over rows. With `p = softmax(logits)`,
//
//   grad_logits = grad_loss * (p - [class = target])
//
// For a confident row the target's `p - 1` would cancel, so it is minus the sum of the others'.
#pragma once

#include "core/ops/softmax/scores.hpp"
#include "core/patterns/rows/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

struct IndexRange;

template <class Marks>
concept MayBeEmpty = requires(Marks marks) {
  marks.is_empty();
};

template <class Math, class V>
class CrossEntropyBackwardFormula;

struct CrossEntropyBackwardProblem : Rows<3, 1> {
  static constexpr int targets = 1;
  static constexpr int grad_losses = 2;
  static constexpr double filler = -infinity<double>;

  template <class Tuning>
  using Tiles = typename Tuning::RowGradients;
  template <class Math, class V, bool General>
  using Formula = CrossEntropyBackwardFormula<Math, V>;

  Index ignored;
  const IndexRange* range;
};

template <class Math, class V>
class CrossEntropyBackwardFormula {
  using Problem = CrossEntropyBackwardProblem;
  using Real = ScalarOf<V>;

 public:
  struct State : SoftmaxState<Math, V> {
    V others = V{};  ///< the sum of the weights but the target's
  };
  using Summary = State;

  explicit CrossEntropyBackwardFormula(const Problem& /*problem*/) : scoring_(1) {}

  template <class Part>
  QUERN_INLINE void apply(const Part& part) const {
    const auto logits = part.input();
    const auto is_target = part.marks(Problem::targets);
    auto weights = part.values();
    const auto states = part.per_row([&](const auto& row) {
      State state;
      add(state, row, logits, is_target, [&](auto i, V weight) { return weights.set(i, weight); });
      return state;
    });
    write(part, states, is_target, [&](auto i, V /*max*/) { return weights[i]; });
  }

  template <class Part>
  QUERN_INLINE void absorb(const Part& part, State* states) const {
    const auto logits = part.input();
    const auto is_target = part.marks(Problem::targets);
    const auto add_all = [&](const auto& marks) {
      part.for_each_row([&](const auto& row) {
        State state = states[row.index];
        add(state, row, logits, marks, [&](auto /*i*/, V weight) { return weight; });
        states[row.index] = state;
      });
    };
    if constexpr (MayBeEmpty<decltype(is_target)>) {
      if (is_target.is_empty()) return add_all(NoMarks{});
    }
    add_all(is_target);
  }

  QUERN_INLINE void merge(State& state, const State& other) const {
    state.others *= state.update_max(other.max, scoring_.scale_log2);
    const V theirs = state.weight(other.max, scoring_.scale_log2);
    state.sum += other.sum * theirs;
    state.others += other.others * theirs;
  }

  QUERN_INLINE static Summary summary_of(const State& state) { return state; }

  template <class Part>
  QUERN_INLINE static void record(const Part& /*part*/, const Summary* /*summaries*/) {}

  template <class Part>
  QUERN_INLINE void finish(const Part& part, const Summary* summaries) const {
    const auto logits = part.input();
    write(part, summaries, part.marks(Problem::targets),
          [&](auto i, V max) { return scoring_.weight_at(half_of(logits[i]) - max); });
  }

 private:
  /// Most parts of a long row do not hold its target.
  struct NoMarks {
    QUERN_INLINE bool operator[](int /*i*/) const { return false; }
  };

  struct Factors {
    V max;
    V of_weight;  ///< zero only if the whole row's gradient is
    V at_target;
  };

  template <class Row, class Logits, class Marks, class Keep>
  QUERN_INLINE void add(State& state, const Row& row, const Logits& logits, const Marks& is_target,
                        const Keep& keep) const {
    state.others *=
        state.update_max(half_of(row.max([&](auto i) { return logits[i]; })), scoring_.scale_log2);
    const TwoSums<V> sums = row.sum([&](auto i) {
      const V weight = keep(i, scoring_.weight_at(half_of(logits[i]) - state.max));
      return TwoSums<V>{weight, is_target[i] ? 0 : weight};
    });
    state.sum += sums.a;
    state.others += sums.b;
  }

  template <class Part, class States, class Marks, class Weight>
  QUERN_INLINE static void write(const Part& part, const States& states, const Marks& is_target,
                                 const Weight& weight) {
    const Problem& problem = part.problem();
    const auto upstream = part.statistic(Problem::grad_losses);
    const auto counts = part.of_integer(Problem::targets, [&](Index target) -> Real {
      if (target == problem.ignored) return 0;
      return is_below(target, problem.along.extent) ? 1 : not_a_number<Real>;
    });
    const auto factors = part.per_row([&](const auto& row) {
      const State& state = states[row.index];
      const V count = counts[row.index];
      const V factor = count == 0 ? 0 : count * upstream[row.index] * state.normaliser();
      return Factors{state.max, factor, -factor * state.others};
    });
    if constexpr (MayBeEmpty<Marks>) {
      if (is_target.is_empty() && factors[0].of_weight != 0) {
        return part.output(factors, [&](auto i, const Factors& row) {
          return row.of_weight * weight(i, row.max);
        });
      }
    }
    part.output(factors, [&](auto i, const Factors& row) -> V {
      const V gradient = is_target[i] ? row.at_target : row.of_weight * weight(i, row.max);
      return row.of_weight == 0 ? 0 : gradient;
    });
  }

  RowScores<Math, V, false> scoring_;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
