// The gradients of the norms over rows. With `n = (x + residual - mean) * rstd` from the saved
// statistics, and `h = grad_y * weight`,
//
//   grad_x = rstd * (h - mean(h) - n * mean(h * n)) + grad_sum
//
// and across the rows, grad_weight = sum(grad_y * n) and grad_bias = sum(grad_y). rms_norm holds
// `mean` and `mean(h)` at zero. A saved mean is rounded, by much if it is large beside the spread,
// so `n` is centred once more. bfloat16 cannot hold so small a spread.
#pragma once

#include <type_traits>

#include "core/math/values.hpp"
#include "core/patterns/rows/formula.hpp"
#include "core/patterns/rows/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

template <class Math, class V, bool General>
class NormBackwardFormula;

struct NormBackwardProblem : SummedRows<7, 1, 2> {
  static constexpr int residual = 1;
  static constexpr int weight = 2;
  static constexpr int grad_y = 3;
  static constexpr int grad_sum = 4;
  static constexpr int mean = 5;
  static constexpr int rstd = 6;
  using Streams = TensorSet<x, residual, grad_y, grad_sum, y>;
  using Parameters = TensorSet<weight>;
  using Early = TensorSet<x, grad_y, mean, rstd, weight>;
  using MayBeFloat = TensorSet<weight, y>;

  // The totals.
  static constexpr int grad_weight = 0;
  static constexpr int grad_bias = 1;

  template <class Tuning>
  using Tiles = typename Tuning::RowGradients;
  template <class Math, class V, bool General>
  using Formula = NormBackwardFormula<Math, V, General>;

  QUERN_INLINE bool is_general() const { return gives_terms; }

  bool gives_terms = false;  ///< the result is `grad_y * n`, and not `grad_x`
};

template <class Math, class V, bool General>
class NormBackwardFormula {
  using Problem = NormBackwardProblem;
  using Real = ScalarOf<V>;

 public:
  /// Sums, and in a summary the means, of `n`, `h` and `h * n`.
  struct State {
    V n = V{};
    V h = V{};
    V hn = V{};
  };
  using Summary = State;

  explicit NormBackwardFormula(const Problem& problem)
      : share_(static_cast<Real>(1 / static_cast<double>(problem.along.extent))),
        centred_(problem.has(Problem::mean)) {}

  template <class Part>
  QUERN_INLINE void apply(const Part& part) const {
    const auto terms = read(part);
    write(part, terms,
          part.per_row([&](const auto& row) { return summary_of(sums<Part>(row, terms)); }));
  }

  template <class Part>
  QUERN_INLINE void absorb(const Part& part, State* states) const {
    const auto terms = read(part);
    part.for_each_row([&](const auto& row) { merge(states[row.index], sums<Part>(row, terms)); });
  }

  QUERN_INLINE static void merge(State& state, const State& other) {
    state = {state.n + other.n, state.h + other.h, state.hn + other.hn};
  }

  QUERN_INLINE Summary summary_of(const State& state) const {
    const V n = state.n * share_;
    const V h = centred_ ? state.h * share_ : V{};
    return {n, h, state.hn * share_ - n * h};
  }

  template <class Part>
  QUERN_INLINE static void record(const Part& /*part*/, const Summary* /*summaries*/) {}

  template <class Part>
  QUERN_INLINE void finish(const Part& part, const Summary* summaries) const {
    write(part, read(part), summaries);
  }

 private:
  template <class Part>
  static constexpr bool centres_again = !std::is_same_v<typename Part::Element, bfloat16>;

  template <class Values, class Statistics>
  struct Terms {
    Values n;
    Values grad_y;
    Values weight;
    Statistics rstd;
  };

  /// It works on halves, whose sums cannot overflow.
  template <class Part>
  QUERN_INLINE static auto read(const Part& part) {
    constexpr Real half = 0.5;
    const auto mean = part.statistic(Problem::mean);
    auto rstd = part.statistic(Problem::rstd);
    const auto grad_y = part.load(Problem::grad_y);
    auto n =
        part.input([&](V x, auto /*i*/) { return x * half; },
                   with(Problem::residual, [&](V x, V residual) { return x + residual * half; }),
                   [&](V sum, auto i) -> V {
                     const auto row = part.row_of(i);
                     return (sum - mean[row] * half) * (part.has(i) ? 2 * rstd[row] : V{});
                   });
    return Terms<decltype(n), decltype(rstd)>{n, grad_y, part.load_or(Problem::weight, 1), rstd};
  }

  template <class Part, class Row, class AllTerms>
  QUERN_INLINE State sums(const Row& row, const AllTerms& terms) const {
    const V n = centres_again<Part> && centred_ ? row.sum([&](auto i) { return terms.n[i]; }) : V{};
    const TwoSums<V> weighted = row.sum([&](auto i) {
      const V h = terms.grad_y[i] * terms.weight[i];
      return TwoSums<V>{h, h * terms.n[i]};
    });
    return {n, weighted.a, weighted.b};
  }

  template <class Part, class AllTerms, class Summaries>
  QUERN_INLINE static void write(const Part& part, const AllTerms& terms,
                                 const Summaries& summaries) {
    const auto centred = [&](auto i) -> V {
      return centres_again<Part> ? terms.n[i] - summaries[part.row_of(i)].n : terms.n[i];
    };
    const auto weight_term = [&](auto i) { return terms.grad_y[i] * centred(i); };
    part.add_to(Problem::grad_weight, weight_term);
    part.add_to(Problem::grad_bias, [&](auto i) { return terms.grad_y[i]; });
    const bool gives_terms = General && part.problem().gives_terms;
    part.output(
        summaries,
        [&](auto i, const Summary& mean) {
          if (gives_terms) return weight_term(i);
          const V h = terms.grad_y[i] * terms.weight[i];
          return terms.rstd[part.row_of(i)] * ((h - mean.h) - centred(i) * mean.hn);
        },
        with(Problem::grad_sum, [&](V gradient, V further) { return gradient + further; }));
  }

  Real share_;
  bool centred_;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
