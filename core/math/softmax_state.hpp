// The mergeable state of a softmax over some of a row's values.
#pragma once

#include <numbers>

#include "core/base/numbers.hpp"

namespace quern::detail {

/// The maximum starts at the lowest finite number, not at -inf, so no `-inf - -inf` can arise: an
/// empty state, and one that has seen only -inf, has the sum 0. NaN and +inf make the sum NaN.
template <class Backend, class Real>
struct SoftmaxState {
  /// The `rate` of values that are taken as they are. Those that still lack a positive factor have
  /// that factor times this.
  static constexpr Real natural = std::numbers::log2e_v<Real>;

  /// `exp(x - max)`. Subtracting first keeps huge values exact.
  QUERN_INLINE Real weight(Real x, Real rate) const { return Backend::exp2((x - max) * rate); }

  /// The same in one instruction fewer, and within 2^-13 while `|max| * rate` is at most this.
  /// It is `2^lift` times as large.
  static constexpr Real rough_limit = 1024;
  QUERN_INLINE Real rough_weight(Real x, Real rate, Real lift = 0) const {
    return Backend::exp2(
        Backend::multiply_add(x, rate, lift == 0 ? -max * rate : lift - max * rate));
  }

  /// Makes the maximum at least `candidate`. Returns the factor by which the sum shrinks, and so
  /// must anything else that was weighted so far.
  QUERN_INLINE Real raise(Real candidate, Real rate) {
    const Real before = max;
    max = Backend::max(max, candidate);
    const Real factor = weight(before, rate);
    sum *= factor;
    return factor;
  }

  QUERN_INLINE void merge(const SoftmaxState& other, Real rate) {
    raise(other.max, rate);
    sum += other.sum * weight(other.max, rate);
  }

  /// Of values that still lack the factor `scale`.
  QUERN_INLINE Real log_sum_exp(Real scale) const {
    return sum == 0 ? -infinity<Real> : max * scale + Backend::log(sum);
  }

  Real max = lowest_finite<Real>;
  Real sum = 0;  ///< of the weights
};

}  // namespace quern::detail
