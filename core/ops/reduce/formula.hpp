// sum, mean, max and argmax, as folds of rows.
#pragma once

#include <quern/options.hpp>

#include "core/math/compensated_sum.hpp"
#include "core/patterns/rows/fold.hpp"
#include "core/patterns/rows/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

/// The sum over a divisor. One that would overflow goes on with all its terms shrunk.
template <class Math, class V>
struct SumFormula {
  using Real = ScalarOf<V>;
  static constexpr double filler = 0;
  static constexpr Real shrunk = 0x1p-40;

  struct State {
    CompensatedSum<V> sum = {};
    V scale = 1 - V{};  ///< of the terms: 1 or `shrunk`
  };

  template <class Batch>
  QUERN_INLINE static void absorb(State& state, const Batch& batch) {
    const auto scaled_sum = [&] {
      constexpr int chain = 16;  // a longer one would drift
      V total = V{};
      QUERN_UNROLL
      for (int first = 0; first < Batch::size; first += chain) {
        V sum = batch[first] * state.scale;
        QUERN_UNROLL
        for (int i = 1; i < chain; ++i) {
          if (first + i < Batch::size) sum = Math::multiply_add(batch[first + i], state.scale, sum);
        }
        total = first == 0 ? sum : total + sum;
      }
      return total;
    };
    V term = scaled_sum();
    if (const auto overflows = !is_in_range(state.sum.rough() + term); Math::somewhere(overflows)) {
      shrink(state, overflows);
      term = scaled_sum();
    }
    state.sum.add(term);
  }

  QUERN_INLINE static void merge(State& state, State other) {
    const auto overflows =
        state.scale != other.scale || !is_in_range(state.sum.rough() + other.sum.rough());
    if (Math::somewhere(overflows)) {
      shrink(state, overflows);
      shrink(other, overflows);
    }
    state.sum.add(other.sum);
  }

  template <class OfRow>
  QUERN_INLINE V result(const State& state, const OfRow& /*of_row*/) const {
    const V quotient = state.sum.value() / divisor;
    return state.scale == 1 ? quotient : quotient * (1 / shrunk);
  }

  QUERN_INLINE static auto is_in_range(V sum) { return Math::abs(sum) < infinity<Real>; }

  template <class Condition>
  QUERN_INLINE static void shrink(State& state, Condition where) {
    const V factor = where && state.scale == 1 ? spread<V>(shrunk) : 1;
    state.sum.scale(factor);
    state.scale *= factor;
  }

  Real divisor;
};

/// NaN counts as larger than any number.
template <class Math, class V>
struct MaxFormula {
  static constexpr double filler = -infinity<double>;

  struct State {
    V max = -infinity<ScalarOf<V>> - V{};
  };

  QUERN_INLINE static V larger(V a, V b) { return b > a || is_nan(b) ? b : a; }

  /// A sum of magnitudes is NaN only if a term is, which is cheaper to find than to test each.
  template <class Batch>
  QUERN_INLINE static V largest_of(const Batch& batch) {
    V largest = State().max;
    V magnitudes = V{};
    QUERN_UNROLL
    for (int i = 0; i < Batch::size; ++i) {
      largest = Math::max(largest, batch[i]);
      magnitudes += Math::abs(batch[i]);
    }
    return is_nan(magnitudes) ? magnitudes : largest;
  }

  template <class Batch>
  QUERN_INLINE static void absorb(State& state, const Batch& batch) {
    state.max = larger(state.max, largest_of(batch));
  }

  QUERN_INLINE static void merge(State& state, const State& other) {
    state.max = larger(state.max, other.max);
  }

  template <class OfRow>
  QUERN_INLINE static V result(const State& state, const OfRow& /*of_row*/) {
    return state.max;
  }
};

/// The first position of the same. Few batches hold a new maximum, and only those are searched.
template <class Math, class V>
struct ArgmaxFormula {
  static constexpr double filler = -infinity<double>;

  struct State {
    V max = -infinity<ScalarOf<V>> - V{};
    Position<V> position = {};
  };

  template <class Batch>
  QUERN_INLINE static void absorb(State& state, const Batch& batch) {
    const V largest = MaxFormula<Math, V>::largest_of(batch);
    if (!Math::somewhere(!(largest < state.max))) return;
    IntegersOf<V> offset = {};

    const auto search = [&](const auto& is_found) {
      QUERN_UNROLL
      for (int i = Batch::size - 1; i >= 0; --i)
        offset = is_found(batch[i]) ? batch.offset(i) : offset;
    };
    if (Math::somewhere(is_nan(largest))) {
      search([&](V x) { return x == largest || is_nan(x); });
    } else {
      search([&](V x) { return x == largest; });
    }
    merge(state, {largest, Position<V>::of(batch.first, offset)});
  }

  QUERN_INLINE static void merge(State& state, const State& other) {
    const auto wins = exceeds(other.max, state.max) ||
                      (!exceeds(state.max, other.max) && other.position.precedes(state.position));
    state.max = wins ? other.max : state.max;
    state.position.high = wins ? other.position.high : state.position.high;
    state.position.low = wins ? other.position.low : state.position.low;
  }

  template <class OfRow>
  QUERN_INLINE static Position<V> result(const State& state, const OfRow& /*of_row*/) {
    return state.position;
  }

  QUERN_INLINE static auto exceeds(V a, V b) { return !(a <= b) && !is_nan(b); }
};

struct ReduceProblem : Folds<1> {
  template <class Math, class V, class Use>
  void with_formula(const Use& use) const {
    if (reduction == Reduction::max) return use(MaxFormula<Math, V>{});
    if (reduction == Reduction::argmax) return use(ArgmaxFormula<Math, V>{});
    use(SumFormula<Math, V>{
        static_cast<ScalarOf<V>>(reduction == Reduction::mean ? along.extent : 1)});
  }

  Reduction reduction;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
