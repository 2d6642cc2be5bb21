// The gates of the smooth activations, which rise from 0 to 1.
#pragma once

#include <numbers>

#include <Kokkos_Core.hpp>

#include "core/base/numbers.hpp"

namespace quern::detail {

/// `x * gate`, but with its limit of zero at -inf, where the gate is 0. The gate of NaN is NaN.
template <class Backend, class Real>
QUERN_INLINE Real gated(Real x, Real gate) {
  return Backend::max(lowest_finite<Real>, x) * gate;
}

template <class Backend, class Real>
QUERN_INLINE Real sigmoid(Real x) {
  const Real decay = Backend::exp2(-Kokkos::fabs(x) * std::numbers::log2e_v<Real>);
  return (x < 0 ? decay : 1) * Backend::reciprocal(1 + decay);
}

/// The standard normal distribution function.
template <class Backend>
QUERN_INLINE double normal_cdf(double x) {
  return Kokkos::erfc(-x * (std::numbers::sqrt2 / 2)) / 2;
}

/// The tail is the density's exponential times a polynomial in `t`: a minimax fit for `|x| <= 14`,
/// with a relative error of 4e-7 in float. Farther out the tail is no normal number.
template <class Backend>
QUERN_INLINE float normal_cdf(float x) {
  constexpr float coefficients[] = {0.0218188688F, -0.0774012415F, 0.0571037226F,
                                    0.0316228039F, 0.0469414907F,  0.0943017036F,
                                    0.100887869F,  0.11254113F,    0.112183681F};
  const float t = Backend::reciprocal(1 + 0.28125F * Kokkos::fabs(x));
  float sum = coefficients[0];
  QUERN_UNROLL
  for (int i = 1; i < 9; ++i) sum = Backend::multiply_add(sum, t, coefficients[i]);
  const float tail = sum * t * Backend::exp2(x * x * (-std::numbers::log2e_v<float> / 2));
  return x < 0 ? tail : 1 - tail;
}

}  // namespace quern::detail
