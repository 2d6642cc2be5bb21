// The mergeable state of a softmax over some of a row's values.
#pragma once

#include <numbers>

#include "core/kernels/numbers.hpp"

namespace quern::detail {

/// The maximum starts at the lowest finite number, not at -inf, so no `-inf - -inf` can arise: an
/// empty state, and one that has seen only -inf, has the sum 0. NaN and +inf make the sum NaN.
template <class Backend, class Real>
struct SoftmaxState {
  /// `exp(x - max)`. Subtracting first keeps huge values exact.
  QUERN_INLINE Real weight(Real x) const {
    constexpr Real log2_e = std::numbers::log2e_v<Real>;
    return Backend::exp2((x - max) * log2_e);
  }

  /// Makes the maximum at least `candidate`. Returns the factor by which the sum shrinks, and so
  /// must anything else that was weighted so far.
  QUERN_INLINE Real raise(Real candidate) {
    const Real before = max;
    max = Backend::max(max, candidate);
    const Real factor = weight(before);
    sum *= factor;
    return factor;
  }

  /// Takes in `value(0)` to `value(Count - 1)`.
  template <int Count, class Value>
  QUERN_INLINE void absorb(const Value& value) {
    Real largest = max;
    QUERN_UNROLL
    for (int i = 0; i < Count; ++i) largest = Backend::max(largest, value(i));
    raise(largest);
    Real added = 0;
    QUERN_UNROLL
    for (int i = 0; i < Count; ++i) added += weight(value(i));
    sum += added;
  }

  QUERN_INLINE void merge(const SoftmaxState& other) {
    raise(other.max);
    sum += other.sum * weight(other.max);
  }

  Real max = lowest_finite<Real>;
  Real sum = 0;  ///< of the weights
};

}  // namespace quern::detail
