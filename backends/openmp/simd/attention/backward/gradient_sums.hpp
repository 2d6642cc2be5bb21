// A block of a gradient in scratch, while it is being summed.
#pragma once

#include <algorithm>

#include "backends/openmp/simd/attention/backward/arena.hpp"
#include "backends/openmp/simd/vector/long_sums.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
class GradientSums {
  static constexpr Index carry_period = 32;

 public:
  /// It takes twice that room.
  GradientSums(Arena<Real>& arena, Index most_rows, Index pitch)
      : running_(arena.take(most_rows, pitch)), totals_(arena.take(most_rows, pitch).data) {}

  void start(Index rows, Index cols) {
    rows_ = rows;
    cols_ = cols;
    sums_ = {running_, totals_, rows, cols, carry_period};
    std::fill_n(running_.data, rows * running_.pitch, Real{0});
  }

  /// Where the next block of terms is to be added.
  Dense<Real> next() {
    sums_.prepare_for(1);
    return running_;
  }

  Dense<Real> finish(Real factor) const {
    sums_.finish();
    for (Index row = 0; row < rows_ && factor != 1; ++row) {
      for (Index col = 0; col < cols_; col += lanes<Real>)
        store(load(running_[row] + col) * splat(factor), running_[row] + col);
    }
    return running_;
  }

 private:
  Dense<Real> running_;
  Real* totals_;
  LongSums<Real> sums_;
  Index rows_ = 0;
  Index cols_ = 0;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
