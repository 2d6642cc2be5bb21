// The mergeable mean and variance of some of a row's values.
#pragma once

#include "core/kernels/numbers.hpp"

namespace quern::detail {

/// The mean is `anchor + offset`, kept apart so that deviations from it are accurate however small
/// they are beside it.
template <class Backend, class Real>
struct Moments {
  /// Of values whose differences from `anchor` have these sums. The anchor must be near their mean:
  /// then nothing cancels.
  QUERN_INLINE static Moments around(Real anchor, Real count, Real sum, Real sum_of_squares) {
    const Real offset = share(sum, count);
    const Real squares = sum_of_squares - sum * offset;
    return {count, anchor, offset, squares < 0 ? 0 : squares};
  }

  QUERN_INLINE static Real share(Real sum, Real count) {
    return Backend::quotient(sum, Backend::max(count, Real{1}));
  }

  QUERN_INLINE void merge(const Moments& other) {
    if (count == 0) anchor = other.anchor;
    const Real distance = (other.anchor - anchor) + (other.offset - offset);
    const Real pull = distance * share(other.count, count + other.count);
    squares += other.squares + pull * (distance * count);
    count += other.count;
    offset += pull;

    const Real mean = anchor + offset;
    offset -= mean - anchor;
    anchor = mean;
  }

  Real count = 0;
  Real anchor = 0;
  Real offset = 0;
  Real squares = 0;  ///< of the deviations from the mean
};

}  // namespace quern::detail
