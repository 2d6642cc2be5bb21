// Sums whose error does not grow with the number of their terms.
#pragma once

#include "core/math/values.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

/// Knuth's TwoSum: adds `term` to `sum`, and returns what the rounding lost. That is NaN if the sum
/// is not finite.
template <class V>
QUERN_INLINE V two_sum(V& sum, V term) {
  const V before = sum;
  sum += term;
  const V absorbed = sum - before;
  return (before - (sum - absorbed)) + (term - absorbed);
}

template <class V>
QUERN_INLINE V zero_unless_finite(V value) {
  return value > -infinity<ScalarOf<V>> && value < infinity<ScalarOf<V>> ? value : 0;
}

/// Moves a running sum into its total, and starts it again from that addition's rounding error.
template <class V>
QUERN_INLINE void carry(V& total, V& running) {
  running = zero_unless_finite(two_sum(total, running));
}

/// Adds up the rounding errors apart.
template <class V>
class CompensatedSum {
 public:
  CompensatedSum() = default;
  QUERN_INLINE explicit CompensatedSum(V first) : sum_(first) {}

  QUERN_INLINE void add(V term) { error_ += two_sum(sum_, term); }
  QUERN_INLINE void add(const CompensatedSum& other) {
    error_ += two_sum(sum_, other.sum_) + other.error_;
  }
  QUERN_INLINE void scale(V factor) {
    sum_ *= factor;
    error_ *= factor;
  }
  /// Without the compensation.
  QUERN_INLINE V rough() const { return sum_; }
  QUERN_INLINE V value() const { return sum_ + zero_unless_finite(error_); }

 private:
  V sum_ = V{};
  V error_ = V{};
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
