// The mergeable mean and variance of some of a row's values, as in Chan's parallel form of
// Welford's algorithm.
#pragma once

#include "core/math/scales.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

/// The moments of the values times `scale`. The mean is `anchor + offset`, kept apart so that
/// deviations from it are accurate however small they are beside it.
template <class Math, class V>
struct Moments {
  /// From the sums of the values' differences from `anchor`, and of their squares. The anchor must
  /// be near the mean: then nothing cancels.
  QUERN_INLINE static Moments around(V anchor, V count, const TwoSums<V>& sums, V scale) {
    const V offset = share(sums.a, count);
    return {count, anchor, offset, at_least(sums.b - sums.a * offset, V{}), scale};
  }

  QUERN_INLINE static V share(V sum, V count) {
    return Math::quotient(sum, Math::max(count, spread<V>(1)));
  }

  /// The result has the scale of the larger values.
  QUERN_INLINE void merge(Moments other) {
    if (Math::somewhere(scale != other.scale)) {
      rescale(at_most(scale, other.scale));
      other.rescale(scale);
    }
    anchor = count == 0 ? other.anchor : anchor;
    const V distance = (other.anchor - anchor) + (other.offset - offset);
    const V pull = distance * share(other.count, count + other.count);
    squares += other.squares + pull * (distance * count);
    count += other.count;
    offset += pull;
    recentre();
  }

  /// Makes the anchor the number nearest to the mean.
  QUERN_INLINE void recentre() {
    const V mean = anchor + offset;
    offset -= mean - anchor;
    anchor = mean;
  }

  QUERN_INLINE void rescale(V smaller) {
    const V ratio = smaller * Scales<V>::inverse(scale);
    anchor *= ratio;
    offset *= ratio;
    squares = squares * ratio * ratio;
    scale = smaller;
  }

  V count = V{};
  V anchor = V{};
  V offset = V{};
  V squares = V{};  ///< of the deviations from the mean
  V scale = Scales<V>::largest - V{};
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
