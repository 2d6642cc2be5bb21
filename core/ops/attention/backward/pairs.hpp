// The derivatives of attention at one pair of a query and a key. With `z = scale * q.k`, the score
// `s = cap(z) + bias`, the weight `p = softmax(s)` and dropout's factor `m`,
//
//   dp = m * grad_out.v        delta = sum(p * dp) - grad_lse = grad_out.out - grad_lse
//   ds = p * (dp - delta)      dz = ds * cap'(z)
//
//   grad_q = scale * sum(dz * k)    grad_k = scale * sum(dz * q)    grad_v = sum(p * m * grad_out)
//
// and `ds` is the gradient of the bias. A Hessian is symmetric, so the double backward is the
// derivative of all this along the tangents of q, k, v and the bias. Marked by ~, and by the
// product rule,
//
//   ~lse = sum(p * ~s)         ~p = p * (~s - ~lse)        ~delta = sum(~p * dp + p * ~dp)
//   ~ds = ~p * (dp - delta) + p * (~dp - ~delta)
//
// The gradients of `grad_out` and `grad_lse` are `~out` and `~lse`.
#pragma once

#include "core/math/compensated_sum.hpp"
#include "core/math/softmax_state.hpp"
#include "core/ops/attention/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

template <class V>
struct PairInputs {
  V product;      ///< `q.k`
  V grad_weight;  ///< `grad_out.v`
  V bias;         ///< -inf if the key is hidden
  V gain;         ///< `m`
  V product_tangent = V{};
  V grad_weight_tangent = V{};
  V bias_tangent = V{};
};

/// What all the pairs of a query share. A weight is `exp(s - max) * normaliser`.
template <class V>
struct QueryStatistics {
  /// From what the forward call saved.
  QUERN_INLINE static QueryStatistics of(V lse, V delta) {
    const auto is_empty = lse == -infinity<ScalarOf<V>>;
    return {is_empty ? 0 : lse, is_empty ? 0 : spread<V>(1), is_empty ? 0 : delta};
  }

  V max;
  V normaliser;
  V delta;
  V lse_tangent = V{};
  V delta_tangent = V{};
};

/// A pair's factors in the sums, or their tangents. Those of a hidden pair are zero.
template <class V>
struct PairTerms {
  V score;    ///< `ds`
  V product;  ///< `dz`
  V weight;   ///< `p * m`
};

template <class Math, class V, bool Capped>
class PairFormula {
  using Real = ScalarOf<V>;

 public:
  /// `inverse` is that of the cap.
  QUERN_INLINE PairFormula(const PairInputs<V>& pair, Real scale, Real cap = 0, Real inverse = 0)
      : bias_(pair.bias),
        gain_(pair.gain),
        grad_weight_(pair.gain * pair.grad_weight),
        grad_weight_tangent_(pair.gain * pair.grad_weight_tangent) {
    const V z_tangent = pair.product_tangent * scale;
    if constexpr (Capped) {
      const V squashed = Math::tanh(pair.product * scale * inverse);
      slope_ = 1 - squashed * squashed;
      slope_tangent_ = -2 * squashed * slope_ * inverse * z_tangent;
      score_ = Math::multiply_add(squashed, spread<V>(cap), bias_);
    } else {
      score_ = Math::multiply_add(pair.product, spread<V>(scale), bias_);
    }
    score_tangent_ = sloped(z_tangent) + pair.bias_tangent;
  }

  QUERN_INLINE V score() const { return is_hidden() ? bias_ : score_; }

  /// No weight exceeds 1, even where a huge score is rounded otherwise than its maximum was.
  QUERN_INLINE V weight_below(V max) const {
    return Math::exp2(at_most(score_ - max, V{}) * scale_log2_of(Real{1}));
  }

  /// Calls `add(n, term)` with the terms of `Survey`'s sums.
  template <int Order, class Add>
  QUERN_INLINE void survey(V max, const Add& add) const {
    const V weight = weight_below(max);
    add(0, if_visible(weight));
    add(1, if_visible(weight * grad_weight_));
    if constexpr (Order == 2) {
      add(2, if_visible(weight * score_tangent_));
      add(3, if_visible(weight * (score_tangent_ * grad_weight_ + grad_weight_tangent_)));
    }
  }

  QUERN_INLINE PairTerms<V> terms(const QueryStatistics<V>& query) const {
    const V weight = weight_below(query.max) * query.normaliser;
    const V ds = weight * (grad_weight_ - query.delta);
    return {if_visible(ds), if_visible(sloped(ds)), if_visible(weight * gain_)};
  }

  QUERN_INLINE PairTerms<V> tangents(const QueryStatistics<V>& query) const {
    const V weight = weight_below(query.max) * query.normaliser;
    const V weight_tangent = weight * (score_tangent_ - query.lse_tangent);
    const V excess = grad_weight_ - query.delta;
    const V ds = weight_tangent * excess + weight * (grad_weight_tangent_ - query.delta_tangent);
    const V dz = Capped ? ds * slope_ + weight * excess * slope_tangent_ : ds;
    return {if_visible(ds), if_visible(dz), if_visible(weight_tangent * gain_)};
  }

 private:
  QUERN_INLINE auto is_hidden() const { return bias_ == -infinity<Real>; }
  QUERN_INLINE V if_visible(V value) const { return is_hidden() ? 0 : value; }
  QUERN_INLINE V sloped(V value) const { return Capped ? value * slope_ : value; }

  V bias_;
  V gain_;
  V grad_weight_;
  V grad_weight_tangent_;
  V score_;
  V score_tangent_;
  V slope_ = V{};  ///< of the cap
  V slope_tangent_ = V{};
};

/// Calls `use(formula_of)`, with the function from a pair's inputs to its formula.
template <class Math, class V, class Use>
QUERN_INLINE void with_pair_formula(const AttentionProblem& problem, const Use& use) {
  const auto scale = static_cast<ScalarOf<V>>(problem.scale);
  if (const auto cap = static_cast<ScalarOf<V>>(problem.softcap); cap != 0) {
    const auto inverse = 1 / cap;
    use([=](const PairInputs<V>& pair) {
      return PairFormula<Math, V, true>(pair, scale, cap, inverse);
    });
  } else {
    use([=](const PairInputs<V>& pair) { return PairFormula<Math, V, false>(pair, scale); });
  }
}

/// From a query's largest score, and `total(n)` of the terms that `PairFormula::survey` gives.
template <class Math, class V, int Order, class Total>
QUERN_INLINE QueryStatistics<V> statistics_from(V max, V grad_lse, const Total& total) {
  const V sum = total(0);
  const V normaliser = SoftmaxState<Math, V>{.sum = sum}.normaliser();
  const V grad_weight = total(1) * normaliser;
  QueryStatistics<V> query{max, normaliser, sum == 0 ? 0 : grad_weight - grad_lse};
  if constexpr (Order == 2) {
    query.lse_tangent = total(2) * normaliser;
    query.delta_tangent = total(3) * normaliser - query.lse_tangent * grad_weight;
  }
  return query;
}

/// A query's statistics from a walk over its keys, by online softmax. The first order needs that
/// only where the saved log-sum-exp is too large to trust.
template <class Math, class V, int Order>
class Survey {
 public:
  /// `each(visit)` calls `visit(formula)` for some more pairs. `largest_of(score)` is the maximum
  /// over all who share the query.
  template <class Each, class LargestOf>
  QUERN_INLINE void absorb(const Each& each, const LargestOf& largest_of) {
    V largest = state_.max;
    each([&](const auto& pair) { largest = Math::max(largest, pair.score()); });
    const V factor = state_.update_max(largest_of(largest), scale_log2_of(ScalarOf<V>{1}));
    V terms[count] = {};
    each([&](const auto& pair) {
      pair.template survey<Order>(state_.max, [&](int n, V term) { terms[n] += term; });
    });
    QUERN_UNROLL
    for (int n = 0; n < count; ++n) {
      sums_[n].scale(factor);
      sums_[n].add(terms[n]);
    }
  }

  /// `total_of(sum)` likewise adds up.
  template <class TotalOf>
  QUERN_INLINE QueryStatistics<V> statistics(V grad_lse, const TotalOf& total_of) const {
    return statistics_from<Math, V, Order>(state_.max, grad_lse,
                                           [&](int n) { return total_of(sums_[n].value()); });
  }

 private:
  static constexpr int count = 2 * Order;

  SoftmaxState<Math, V> state_;  ///< for its maximum
  CompensatedSum<V> sums_[count];
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
