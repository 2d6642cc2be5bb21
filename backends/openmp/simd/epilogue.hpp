// What becomes of a matrix product's sums, a few rows at a time while they are in the first cache.
#pragma once

#include <array>
#include <cmath>
#include <numbers>

#include "backends/openmp/simd/strands.hpp"
#include "core/kernels/matmul_problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class V>
HWY_INLINE V sigmoid(V x) {
  const V one = splat<LaneOf<V>>(1);
  const V decay = Math::exp2(hn::Abs(x) * splat(rate_of<LaneOf<V>>(-1)));
  return hn::IfThenElse(x < zeros<LaneOf<V>>(), decay, one) / (one + decay);
}

/// The standard normal distribution function, as in core/kernels/activations.hpp.
inline Vec<double> normal_below(Vec<double> x) {
  return lane_by_lane(x, [](double at) { return std::erfc(-at * (std::numbers::sqrt2 / 2)) / 2; });
}

HWY_INLINE Vec<float> normal_below(Vec<float> x) {
  static constexpr std::array fit{0.0218188688F, -0.0774012415F, 0.0571037226F,
                                  0.0316228039F, 0.0469414907F,  0.0943017036F,
                                  0.100887869F,  0.11254113F,    0.112183681F};
  const Vec<float> one = splat(1.0F);
  const Vec<float> t = one / hn::MulAdd(splat(0.28125F), hn::Abs(x), one);
  const Vec<float> tail = polynomial(fit, t) * t * Math::exp2(x * x * splat(rate_of<float>(-0.5)));
  return hn::IfThenElse(x < zeros<float>(), tail, one - tail);
}

template <class Real>
void activate(Activation activation, const Strands<Real>& shape, Dense<Real> sums) {
  using V = Vec<Real>;
  const auto map = [&](const auto& function) { shape.map(sums, function, sums); };
  if (activation == Activation::relu) {
    map([](V x) { return hn::IfThenZeroElse(x < zeros<Real>(), x); });
  } else if (activation == Activation::gelu) {
    map([](V x) { return x * normal_below(x); });
  } else if (activation == Activation::silu) {
    map([](V x) { return x * sigmoid(x); });
  } else if (activation == Activation::gelu_tanh) {  // (1 + tanh(u)) / 2 is sigmoid(2u)
    constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    map([](V x) {
      return x *
             sigmoid(x * hn::MulAdd(splat<Real>(0.044715 * linear), x * x, splat<Real>(linear)));
    });
  }
}

/// Finishes and stores a block of sums, which it spoils. `bias` is the same block of that.
template <class Real>
HWY_NOINLINE void finish_sums(const MatmulProblem& problem, Dense<Real> sums, const Source& bias,
                              const Sink& c) {
  using V = Vec<Real>;
  const bool is_plain = problem.alpha == 1 && problem.beta == 0 && problem.bias.data == nullptr &&
                        problem.activation == Activation::none;
  if (is_plain) return store_block<Real>(sums, c);

  constexpr Index height = 16;
  constexpr Index width = 128;
  alignas(cache_line) Real room[height * width];
  for (Index row = 0; row < c.rows; row += height) {
    for (Index col = 0; col < c.cols; col += width) {
      const Sink part = c.part(row, col, height, width);
      const Strands<Real> shape(false, part.rows, part.cols);
      const Dense<Real> values = sums.from(row, col);
      const auto add = [&](double factor, const Source& terms) {
        const V times = splat(static_cast<Real>(factor));
        shape.map(
            values, [&](V sum, V term) { return hn::MulAdd(times, term, sum); }, values,
            view(terms, Dense<Real>{room, width}));
      };
      if (problem.alpha != 1) {
        const V alpha = splat(static_cast<Real>(problem.alpha));
        shape.map(
            values, [&](V sum) { return alpha * sum; }, values);
      }
      if (problem.bias.data != nullptr) add(1, bias.part(row, col, height, width));
      if (problem.beta != 0) add(problem.beta, part.readable());
      activate(problem.activation, shape, values);
      store_block<Real>(values, part);
    }
  }
}

/// The tensors of the batch at `offsets`.
struct Factors {
  Factors(const MatmulProblem& problem, const Offsets<4>& offsets)
      : a(Source{problem.a, problem.type}.moved(offsets[0])),
        b(Source{problem.b, problem.type}.moved(offsets[1])),
        bias(Source{problem.bias, problem.bias_type}.moved(offsets[2])),
        c(Sink{problem.c, problem.c_type}.moved(offsets[3])) {}

  Source a;
  Source b;  ///< with its depth as columns
  Source bias;
  Sink c;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
