// The mergeable mean and variance of some of a row's values, as in Chan's parallel form of
// Welford's algorithm.
#pragma once

#include "core/base/numbers.hpp"
#include "core/math/scales.hpp"

namespace quern::detail {

/// Of the values times `scale`. The mean is `anchor + offset`, kept apart so that deviations from
/// it are accurate however small they are beside it.
template <class Backend, class Real>
struct Moments {
  /// Of values whose differences from `anchor` have these sums. The anchor must be near their mean:
  /// then nothing cancels.
  QUERN_INLINE static Moments around(Real anchor, Real count, Real sum, Real sum_of_squares,
                                     Real scale) {
    const Real offset = share(sum, count);
    const Real squares = sum_of_squares - sum * offset;
    return {count, anchor, offset, squares < 0 ? 0 : squares, scale};
  }

  QUERN_INLINE static Real share(Real sum, Real count) {
    return Backend::quotient(sum, Backend::max(count, Real{1}));
  }

  /// The result has the scale of the larger values.
  QUERN_INLINE void merge(Moments other) {
    if (scale != other.scale) {
      rescale(min(scale, other.scale));
      other.rescale(scale);
    }
    if (count == 0) anchor = other.anchor;
    const Real distance = (other.anchor - anchor) + (other.offset - offset);
    const Real pull = distance * share(other.count, count + other.count);
    squares += other.squares + pull * (distance * count);
    count += other.count;
    offset += pull;
    recentre();
  }

  /// Makes the anchor the number nearest to the mean.
  QUERN_INLINE void recentre() {
    const Real mean = anchor + offset;
    offset -= mean - anchor;
    anchor = mean;
  }

  QUERN_INLINE void rescale(Real smaller) {
    const Real ratio = smaller * Scales<Real>::inverse(scale);
    anchor *= ratio;
    offset *= ratio;
    squares = squares * ratio * ratio;
    scale = smaller;
  }

  Real count = 0;
  Real anchor = 0;
  Real offset = 0;
  Real squares = 0;  ///< of the deviations from the mean
  Real scale = Scales<Real>::largest;
};

}  // namespace quern::detail
