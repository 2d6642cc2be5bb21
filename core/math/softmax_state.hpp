// Online softmax: the mergeable state of a softmax over some of a row's scores,
//
//   max = max(s)        sum = sum(exp(scale * (s - max)))
//
// Exponentials are powers of two, so a positive scale comes as `scale_log2 = scale * log2(e)`.
#pragma once

#include <numbers>

#include "core/math/values.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

template <class Real>
QUERN_INLINE constexpr Real scale_log2_of(Real scale) {
  return scale * std::numbers::log2e_v<Real>;
}

template <class V, class Condition>
QUERN_INLINE V masked(V score, Condition is_visible) {
  return is_visible ? score : -infinity<ScalarOf<V>>;
}

/// A weight as a term of two sums: of the maxima's, which are 1, and of the others.
template <class V>
QUERN_INLINE TwoSums<V> ones_apart(V weight) {
  const V one = weight == 1 ? weight : 0;
  return {one, weight - one};
}

/// The maximum starts at the lowest finite number, not at -inf, so no `-inf - -inf` can arise: an
/// empty state, and one that has seen only -inf, has the sum 0. NaN and +inf make the sum NaN.
template <class Math, class V>
struct SoftmaxState {
  using Real = ScalarOf<V>;

  /// A score's term of the sum. Subtracting first keeps huge scores exact.
  QUERN_INLINE V weight(V score, Real scale_log2) const {
    return Math::exp2((score - max) * scale_log2);
  }

  /// The same in one instruction fewer, and within 2^-13 while `|max| * scale_log2` is at most
  /// this. It is `2^lift` times as large.
  static constexpr Real rough_limit = 1024;
  QUERN_INLINE V rough_weight(V score, Real scale_log2, Real lift = 0) const {
    const V shift = lift == 0 ? -max * scale_log2 : lift - max * scale_log2;
    return Math::exp2(Math::multiply_add(score, spread<V>(scale_log2), shift));
  }

  /// The sum of another state, whose maximum is no larger, as a term of this one's.
  QUERN_INLINE V weight_of(const SoftmaxState& part, Real scale_log2) const {
    return part.sum * weight(part.max, scale_log2);
  }

  /// Makes the maximum at least `candidate`. Returns the factor that rescales the sum, and must
  /// rescale anything else that was weighted so far.
  QUERN_INLINE V update_max(V candidate, Real scale_log2) {
    const V before = max;
    max = Math::max(max, candidate);
    const V factor = weight(before, scale_log2);
    sum *= factor;
    return factor;
  }

  /// The factor that turns a weighted sum into `gain` times the mean, or into 0 if there is none.
  QUERN_INLINE V normaliser(Real gain = 1) const { return sum == 0 ? 0 : gain / sum; }

  QUERN_INLINE V log_sum_exp(Real scale) const {
    return sum == 0 ? -infinity<Real> : max * scale + Math::log(sum);
  }

  V max = lowest_finite<Real> - V{};
  V sum = V{};
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
