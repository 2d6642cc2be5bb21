// Taylor series. Each lists its coefficients, and how many float and double need on its range.
#pragma once

#include <numbers>
#include <utility>

#include "core/math/values.hpp"

namespace quern::detail {

/// `x^n / n!`
constexpr long double power_over_factorial(long double x, int n) {
  long double result = 1;
  for (int i = 1; i <= n; ++i) result *= x / i;
  return result;
}

/// `(exp(x) - 1) / x`, for `|x| <= 1/2`.
struct Expm1Series {
  static constexpr int terms[] = {8, 14};
  static constexpr long double at(int k) { return power_over_factorial(1, k + 1); }
};

/// `2 atanh(x) / x` in powers of `x^2`, for `|x| <= 1/3`.
struct AtanhSeries {
  static constexpr int terms[] = {7, 16};
  static constexpr long double at(int k) { return 2.0L / (2 * k + 1); }
};

/// `tanh(x) / x` in powers of `x^2`, for `|x| <= 1/4`. The slope of tanh is `1 - tanh^2`.
struct TanhSeries {
  static constexpr int terms[] = {5, 11};
  static constexpr long double at(int k) {
    long double found[terms[1]] = {1};
    for (int n = 1; n <= k; ++n) {
      for (int i = 0; i < n; ++i) found[n] -= found[i] * found[n - 1 - i] / (2 * n + 1);
    }
    return found[k];
  }
};

/// `cos(2 pi x)`, or if `Odd` `sin(2 pi x) / x`, in powers of `x^2`, for `|x| <= 1/4`.
template <bool Odd>
struct CircleSeries {
  static constexpr int terms[] = {7, 11};
  static constexpr long double at(int k) {
    const int power = 2 * k + (Odd ? 1 : 0);
    return (k % 2 == 0 ? 1 : -1) * power_over_factorial(2 * std::numbers::pi_v<long double>, power);
  }
};

template <class Series, class Real>
inline constexpr int terms_of = Series::terms[sizeof(Real) / 8];

template <class Series, class Real, int FromLast>
inline constexpr auto coefficient_of = static_cast<Real>(Series::at(terms_of<Series, Real> - 1 -
                                                                    FromLast));

}  // namespace quern::detail

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

template <class Math, class Series, class V, int... K>
QUERN_INLINE V series(V x, std::integer_sequence<int, K...> /*terms*/) {
  return polynomial<Math>(x, coefficient_of<Series, ScalarOf<V>, K>...);
}

template <class Math, class Series, class V>
QUERN_INLINE V series(V x) {
  return series<Math, Series>(x, std::make_integer_sequence<int, terms_of<Series, ScalarOf<V>>>());
}

}  // namespace quern::detail
QUERN_FORMULAS_END;
