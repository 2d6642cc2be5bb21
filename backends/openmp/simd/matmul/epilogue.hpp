// What becomes of a matrix product's sums, a few rows at a time while they are in the first cache.
#pragma once

#include "backends/openmp/simd/matmul/activations.hpp"
#include "core/ops/matmul/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// Finishes and stores a block of sums, which it spoils. `bias` is the same block of that.
template <class Real>
HWY_NOINLINE void finish_sums(const MatmulProblem& problem, Dense<Real> sums, const Source& bias,
                              const Sink& c, bool non_temporal = false) {
  using V = Vec<Real>;
  if (!problem.has_epilogue()) return store_block<Real>(sums, c, non_temporal);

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
      store_block<Real>(values, part, non_temporal);
    }
  }
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
