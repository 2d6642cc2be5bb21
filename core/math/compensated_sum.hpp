// A sum whose error does not grow with the number of its terms.
#pragma once

#include "core/base/numbers.hpp"

namespace quern::detail {

/// Knuth's TwoSum finds the rounding error of each addition, and those are added up apart.
template <class Real>
class CompensatedSum {
 public:
  QUERN_INLINE void add(Real term) {
    const Real sum = sum_ + term;
    const Real absorbed = sum - sum_;
    error_ += (sum_ - (sum - absorbed)) + (term - absorbed);
    sum_ = sum;
  }

  QUERN_INLINE void scale(Real factor) {
    sum_ *= factor;
    error_ *= factor;
  }

  /// The error of a sum that is not finite is NaN.
  QUERN_INLINE Real value() const { return is_finite(error_) ? sum_ + error_ : sum_; }

 private:
  Real sum_ = 0;
  Real error_ = 0;
};

}  // namespace quern::detail
