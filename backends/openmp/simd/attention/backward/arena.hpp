// Cuts blocks from a thread's scratch, one after another. Blocks of the largest size at fixed
// places would not fit, and small ones there would share the sets of the cache.
#pragma once

#include <utility>

#include "backends/openmp/simd/vector/dense.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
class Arena {
 public:
  static constexpr Index capacity = sizeof(Scratch) / sizeof(Real);

  explicit Arena(Scratch& scratch) : next_(&scratch.as<Real>()) {}

  /// `pitch` is of whole vectors.
  Dense<Real> take(Index rows, Index pitch) {
    return {std::exchange(next_, next_ + rows * pitch), pitch};
  }

 private:
  Real* next_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
