// From a row's moments to the map that normalises it, for finite values of any size.
//
// Moments are first taken of the values as they are. Where they turn out not to be in range, which
// is rare, they are taken again of the values times a scale that suits the largest.
#pragma once

#include <cmath>
#include <limits>

#include "core/math/moments.hpp"
#include "core/math/scales.hpp"
#include "core/patterns/rows/problem.hpp"

namespace quern::detail {

/// A value `s` becomes `(s * scale - anchor) * factor + shift`.
template <class Real>
struct NormSummary {
  Real scale;
  Real anchor;
  Real factor;
  Real shift;
  Real rstd;
};

template <class Backend, class Real>
class Normaliser {
  using Limits = std::numeric_limits<Real>;

 public:
  // The range of a size, which is `anchor^2 + squares`. Any number of moments up to the greatest
  // merge without overflow. From the least on, what underflows is lost beside the variance or eps.
  static constexpr auto greatest_size = static_cast<Real>(sizeof(Real) == 4 ? 0x1p64 : 0x1p512);
  static constexpr Real least_size = Limits::epsilon() * Limits::epsilon();

  explicit Normaliser(const NormProblem& problem)
      : per_element_(problem.along.extent > 0 ? 1 / static_cast<Real>(problem.along.extent)
                                              : not_a_number<Real>),
        eps_(static_cast<Real>(problem.eps)),
        largest_scale_(max(Scales<Real>::of(static_cast<Real>(std::sqrt(problem.eps))), Real{1})),
        scaled_eps_(static_cast<Real>(problem.eps * largest_scale_ * largest_scale_)),
        least_variance_(problem.eps > 0 ? Limits::min() : 0),
        constant_rstd_(static_cast<Real>(1 / std::sqrt(problem.eps))) {}

  /// Whether moments of unscaled values will do.
  QUERN_INLINE bool is_in_range(const Moments<Backend, Real>& moments) const {
    const Real size = moments.anchor * moments.anchor + moments.squares;
    return size <= greatest_size && size + eps_ >= least_size;
  }

  /// For values of up to `magnitude`, which is infinite where `x + residual` has overflowed.
  QUERN_INLINE Real scale_for(Real magnitude) const {
    return min(Scales<Real>::of(magnitude), largest_scale_);
  }

  /// Beside a constant row a scaled eps may underflow, and yet is all there is to divide by.
  QUERN_INLINE NormSummary<Real> summary_of(Moments<Backend, Real> row) const {
    row.recentre();
    const Real ratio = row.scale * Scales<Real>::inverse(largest_scale_);
    const Real variance = row.squares * per_element_;
    const Real factor =
        Backend::rsqrt(max(variance + scaled_eps_ * ratio * ratio, least_variance_));
    return {.scale = row.scale,
            .anchor = row.anchor,
            .factor = factor,
            .shift = -row.offset * factor,
            .rstd = variance == 0 ? constant_rstd_ : factor * row.scale};
  }

  QUERN_INLINE Real mean_of(const NormSummary<Real>& row) const {
    return per_element_ > 0 ? row.anchor * Scales<Real>::inverse(row.scale) : not_a_number<Real>;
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
