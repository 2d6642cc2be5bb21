// The usual epilogue, on a warp's sums where they lie. The general one takes several times as long.
#pragma once

#include "backends/cuda/hopper/primitives/wgmma.hpp"
#include "core/ops/matmul/epilogue.hpp"

namespace quern::detail::hopper {

/// Finishes the sums whose corner is `(row, col)`, if that takes at most a bias for each row or
/// column. Otherwise it returns false and does nothing, as it may at the output's edge, or if the
/// columns' terms are not in aligned pairs.
template <class Sum, class T>
__device__ __forceinline__ bool add_only_bias(Sum& sum, const MatmulProblem& problem,
                                              const Epilogue<cuda::Backend, T>& epilogue, int row,
                                              int col) {
  using Backend = cuda::Backend;
  if (!problem.adds_only_bias()) return false;
  if (problem.bias.data == nullptr) return true;
  const Matrix<const T> bias = epilogue.template bias<T>(row, col);
  if (bias.col_stride == 0 && bias.rows >= warp_rows) {
    const auto terms = Pack<float, Sum::lane_rows>::generate(
        [&](int i) { return Backend::widen(*bias.from(sum.row(i), 0).data); });
    sum.update([&](float value, int i, int /*j*/) { return value + terms[i]; });
    return true;
  }
  if (!has_packed_rows<2>(bias) || bias.cols < Sum::cols) return false;
  const T* const own = bias.data + sum.col(0);
  QUERN_UNROLL
  for (int j = 0; j < Sum::lane_cols; j += 2) {
    const auto pair = Backend::load<2>(own + Sum::col_step(j));
    QUERN_UNROLL
    for (int n = 0; n < 4; ++n) sum(n / 2, j + n % 2) += Backend::widen(pair[n % 2]);
  }
  return true;
}

}  // namespace quern::detail::hopper
