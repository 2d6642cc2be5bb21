// The mergeable state of a softmax over some of a row's values.
#pragma once

#include <numbers>

#include "core/base/numbers.hpp"

namespace quern::detail {

/// The maximum starts at the lowest finite number, not at -inf, so no `-inf - -inf` can arise: an
/// empty state, and one that has seen only -inf, has the sum 0. NaN and +inf make the sum NaN.
template <class Backend, class Real>
struct SoftmaxState {
  /// The `scale_log2` of values that are taken as they are. Those that still lack a positive factor
  /// have that factor times this.
  static constexpr Real log2e = std::numbers::log2e_v<Real>;

  /// `exp(x - max)`. Subtracting first keeps huge values exact.
  QUERN_INLINE Real weight(Real x, Real scale_log2) const {
    return Backend::exp2((x - max) * scale_log2);
  }

  /// The same in one instruction fewer, and within 2^-13 while `|max| * scale_log2` is at most
  /// this. It is `2^lift` times as large.
  static constexpr Real rough_limit = 1024;
  QUERN_INLINE Real rough_weight(Real x, Real scale_log2, Real lift = 0) const {
    return Backend::exp2(Backend::multiply_add(
        x, scale_log2, lift == 0 ? -max * scale_log2 : lift - max * scale_log2));
  }

  /// Makes the maximum at least `candidate`. Returns the factor by which the sum shrinks, and so
  /// must anything else that was weighted so far.
  QUERN_INLINE Real update_max(Real candidate, Real scale_log2) {
    const Real before = max;
    max = Backend::max(max, candidate);
    const Real factor = weight(before, scale_log2);
    sum *= factor;
    return factor;
  }

  QUERN_INLINE void merge(const SoftmaxState& other, Real scale_log2) {
    update_max(other.max, scale_log2);
    sum += other.sum * weight(other.max, scale_log2);
  }

  /// Of values that still lack the factor `scale`.
  QUERN_INLINE Real log_sum_exp(Real scale) const {
    return sum == 0 ? -infinity<Real> : max * scale + Backend::log(sum);
  }

  Real max = lowest_finite<Real>;
  Real sum = 0;  ///< of the weights
};

}  // namespace quern::detail
