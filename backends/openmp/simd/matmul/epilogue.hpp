// What becomes of a matrix product's sums, a few rows at a time while they are in the first cache.
#pragma once

#include "backends/openmp/simd/vector/strands.hpp"
#include "core/ops/matmul/formula.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// Finishes a block of sums, which it spoils, and stores them unless they are in `c` already.
/// `bias` is the same block of that.
template <class Real>
HWY_NOINLINE HWY_FLATTEN void finish_sums(const MatmulProblem& problem, Dense<Real> sums,
                                          const Source& bias, const Sink& c,
                                          bool non_temporal = false) {
  const bool stores = sums.data != c.data;
  if (!problem.has_epilogue()) return stores ? store_block<Real>(sums, c, non_temporal) : void();

  constexpr Index area = 2048;
  alignas(cache_line) Real room[area];
  const Index width = c.cols <= 32 ? 32 : 128;
  const Index height = c.cols <= 32 ? area / 32 : area / 128;
  for (Index row = 0; row < c.rows; row += height) {
    for (Index col = 0; col < c.cols; col += width) {
      const Sink part = c.part(row, col, height, width);
      const Strands<Real> shape(false, part.rows, in_whole_vectors<Real>(part.cols));
      const Dense<Real> values = sums.from(row, col);
      const auto combine = [&](const Source& terms, const auto& with) {
        shape.map(values, with, values, view(terms, Dense<Real>{room, width}));
      };
      apply_epilogue<Math, Lanes<Real>>(
          problem, [&](const auto& function) { shape.map(values, function, values); },
          [&](const auto& with) { combine(bias.part(row, col, height, width), with); },
          [&](const auto& with) { combine(part.readable(), with); },
          [&](Index distance) {
            if (stores || distance != 0)
              store_block<Real>(values, part.moved(distance), non_temporal);
          });
    }
  }
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
