// From a row's moments to the map that normalises it, for finite values of any size.
//
// Moments are first taken of the values as they are. Where they turn out not to be in range, which
// is rare, they are taken again of the values times a scale that suits the largest.
#pragma once

#include <cmath>
#include <limits>

#include "core/math/moments.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

/// A value `s` becomes `(s * scale - anchor) * factor + shift`.
template <class V>
struct NormSummary {
  V scale;
  V anchor;
  V factor;
  V shift;
  V rstd;
};

template <class Math, class V>
class Normaliser {
  using Real = ScalarOf<V>;
  using Limits = std::numeric_limits<Real>;

  // The range of a size, which is `anchor^2 + squares`. Any number of moments up to the greatest
  // merge without overflow. From the least on, what underflows is lost beside the variance or eps.
  static constexpr auto greatest_size = static_cast<Real>(sizeof(Real) == 4 ? 0x1p64 : 0x1p512);
  static constexpr Real least_size = Limits::epsilon() * Limits::epsilon();

 public:
  Normaliser(Index length, double eps)
      : per_element_(length > 0 ? 1 / static_cast<Real>(length) : not_a_number<Real>),
        eps_(static_cast<Real>(eps)),
        largest_scale_(max(Scales<Real>::of(static_cast<Real>(std::sqrt(eps))), Real{1})),
        scaled_eps_(static_cast<Real>(eps * largest_scale_ * largest_scale_)),
        least_variance_(eps > 0 ? Limits::min() : 0),
        constant_rstd_(static_cast<Real>(1 / std::sqrt(eps))) {}

  /// Whether moments of unscaled values will do.
  QUERN_INLINE bool is_in_range(const Moments<Math, V>& moments) const {
    const V size = moments.anchor * moments.anchor + moments.squares;
    const auto will_do = size <= greatest_size && size + eps_ >= least_size;
    return !Math::somewhere(!will_do);
  }

  /// Whether the anchor was off by more than the values differ, so that their variance cancelled.
  QUERN_INLINE bool has_cancelled(const Moments<Math, V>& moments) const {
    const V excess = moments.offset * moments.offset - eps_;
    return Math::somewhere(excess * moments.count > moments.squares);
  }

  /// The scale for values of up to `magnitude`, which is infinite where a sum has overflowed.
  QUERN_INLINE V scale_for(V magnitude) const {
    return at_most(Scales<V>::of(magnitude), largest_scale_);
  }

  /// Beside a constant row a scaled eps may underflow, and yet is all there is to divide by.
  QUERN_INLINE NormSummary<V> summary_of(Moments<Math, V> row) const {
    row.recentre();
    const V ratio = row.scale * Scales<Real>::inverse(largest_scale_);
    const V variance = row.squares * per_element_;
    const V factor = Math::rsqrt(at_least(variance + scaled_eps_ * ratio * ratio, least_variance_));
    return {.scale = row.scale,
            .anchor = row.anchor,
            .factor = factor,
            .shift = -row.offset * factor,
            .rstd = variance == 0 ? constant_rstd_ : factor * row.scale};
  }

  QUERN_INLINE V mean_of(const NormSummary<V>& row) const {
    return per_element_ > 0 ? row.anchor * Scales<V>::inverse(row.scale)
                            : spread<V>(not_a_number<Real>);
  }

 private:
  Real per_element_;
  Real eps_;
  Real largest_scale_;  ///< brings a small eps near 1, even one that `Real` does not hold
  Real scaled_eps_;     ///< at that scale
  Real least_variance_;
  Real constant_rstd_;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
