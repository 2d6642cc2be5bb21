// A task of blocked.hpp whose factors stay bfloat16.
#pragma once

#include "backends/openmp/simd/matmul/epilogue.hpp"
#include "backends/openmp/simd/matmul/factors.hpp"
#include "backends/openmp/simd/pairs/product.hpp"
#include "backends/openmp/simd/vector/long_sums.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// It lives in a thread's scratch. A slab of `a` fits the first cache, and on a processor with AMX
/// the block of `b` and the sums fit the second.
class MatmulInPairs {
 public:
  static constexpr Index slab_rows = 32;
  static constexpr Index most_rows = 512;
  static constexpr Index most_cols = 512;
  static constexpr Index most_depth = 512;

  /// `step` is the depth of a block of `b`.
  HWY_NOINLINE void solve(const MatmulProblem& problem, const Factors& own, Index step,
                          bool non_temporal) {
    const PairMultiplier multiply;
    const Index rows = own.c.rows;
    const Index cols = own.c.cols;
    const Index depth = own.a.cols;
    const Dense<float> all_sums{sums_, pitch_for<float>(cols)};
    LongSums<float> long_sums(all_sums, totals_, rows, cols, 16);
    for (Index k = 0; k == 0 || k < depth; k += step) {
      long_sums.prepare_for(1);
      const PairStrips b = pack_pair_strips(own.b.part(0, k, cols, step), b_, a_);
      for (Index row = 0; row < rows; row += slab_rows) {
        const auto slab_at = [&](Index top) { return own.a.part(top, k, slab_rows, step); };
        const Dense<float> sums = all_sums.from(depth > step ? row : 0);
        multiply(pack_pair_rows(slab_at(row), a_), b, sums, k > 0,
                 row + slab_rows < rows ? slab_at(row + slab_rows) : Source{});
        if (k + step < depth) continue;
        long_sums.finish(row, slab_rows);
        finish_sums(problem, sums, own.bias.part(row, 0, slab_rows, cols),
                    own.c.part(row, 0, slab_rows, cols), non_temporal);
      }
    }
  }

 private:
  alignas(cache_line) Half a_[PairRows::room_for(slab_rows, most_depth)];
  alignas(cache_line) Pair b_[PairStrips::room_for(most_cols, most_depth)];
  alignas(cache_line) float sums_[most_rows * pitch_for<float>(most_cols)];
  alignas(cache_line) float totals_[most_rows * pitch_for<float>(most_cols)];
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
