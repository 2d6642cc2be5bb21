// The cross-entropy, as a fold of each row by online softmax. With `m = max(x)`,
//
//   loss = (m - x[target]) + log(sum(exp(x - m)))
//
// For a confident row that sum is 1 and a little, and the loss is that little. So in such a batch
// the maximum's 1 is added apart, and the compensation keeps the rest.
#pragma once

#include "core/math/compensated_sum.hpp"
#include "core/math/softmax_state.hpp"
#include "core/patterns/rows/fold.hpp"
#include "core/patterns/rows/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

struct IndexRange;

template <class Math, class V>
class CrossEntropyFormula;

struct CrossEntropyProblem : Folds<2> {
  static constexpr int targets = 1;
  static constexpr bool is_costly = true;

  template <class Math, class V, class Use>
  void with_formula(const Use& use) const {
    use(CrossEntropyFormula<Math, V>(*this));
  }

  Index ignored;
  const IndexRange* range;
};

template <class Math, class V>
class CrossEntropyFormula {
  using Problem = CrossEntropyProblem;
  using Real = ScalarOf<V>;

 public:
  static constexpr double filler = -infinity<double>;

  struct State {
    V max = lowest_finite<Real> - V{};
    CompensatedSum<V> sum = {};
  };

  explicit CrossEntropyFormula(const Problem& problem)
      : logits_(problem.data[Problem::x]),
        type_(problem.type),
        classes_{problem.along.extent, {problem.along.strides[Problem::x]}},
        targets_{problem.data[Problem::targets], 1, problem.types[Problem::targets]},
        ignored_(problem.ignored) {}

  template <class Batch>
  QUERN_INLINE static void absorb(State& state, const Batch& batch) {
    V largest = spread<V>(lowest_finite<Real>);
    QUERN_UNROLL
    for (int i = 0; i < Batch::size; ++i) largest = Math::max(largest, batch[i]);
    update_max(state, largest);
    V all = weight(batch[0], state);
    QUERN_UNROLL
    for (int i = 1; i < Batch::size; ++i) all += weight(batch[i], state);
    if (Math::somewhere(largest == state.max && all < Real{1.25})) [[unlikely]] {
      TwoSums<V> weights{};
      QUERN_UNROLL
      for (int i = 0; i < Batch::size; ++i) weights = weights + ones_apart(weight(batch[i], state));
      state.sum.add(weights.a);
      all = weights.b;
    }
    state.sum.add(all);
  }

  QUERN_INLINE static void merge(State& state, State other) {
    update_max(state, other.max);
    update_max(other, state.max);
    state.sum.add(other.sum);
  }

  template <class OfRow>
  QUERN_INLINE V result(State state, const OfRow& of_row) const {
    const V counts = of_row([&](const auto& row) -> Real { return target_of(row) != ignored_; });
    const V chosen =
        of_row([&](const auto& row) { return logit(row[Problem::x], target_of(row)); });
    state.sum.add(spread<V>(-1));
    return counts != 0 ? (state.max - chosen) + log1p<Math>(state.sum.value()) : 0;
  }

 private:
  QUERN_INLINE static V weight(V logit, const State& state) {
    return SoftmaxState<Math, V>{state.max}.weight(logit, scale_log2_of(Real{1}));
  }

  QUERN_INLINE static void update_max(State& state, V candidate) {
    const V before = state.max;
    state.max = Math::max(before, candidate);
    state.sum.scale(weight(before, state));
  }

  QUERN_INLINE Index target_of(const Offsets<Problem::tensors>& row) const {
    return targets_[row[Problem::targets]];
  }

  QUERN_INLINE Real logit(Index row, Index target) const {
    if (!is_below(target, classes_.extent)) return not_a_number<Real>;
    const Index offset = row + target * classes_.strides[0];
    if (type_ == ElementType::bfloat16) return static_cast<const bfloat16*>(logits_)[offset];
    if (type_ == ElementType::float16) return static_cast<const float16*>(logits_)[offset];
    return static_cast<const Real*>(logits_)[offset];
  }

  const void* logits_;
  ElementType type_;
  Axis<1> classes_;
  Integers targets_;
  Index ignored_;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
