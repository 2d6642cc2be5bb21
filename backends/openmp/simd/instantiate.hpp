// The SIMD kernels of a family of operations, for the target that the build names. This is plain
// C++, which no GPU compiler sees.
#pragma once

#include "backends/openmp/simd/targets.hpp"
#include "backends/openmp/simd/vector/math.hpp"
#include "core/base/backend.hpp"

namespace quern::detail::simd::QUERN_SIMD_TARGET {

static_assert(Arithmetic<Math, FloatLanes> && Arithmetic<Math, DoubleLanes>);

/// `schedule` is the family's own or its pattern's, and is included before this.
template <class Real, class Problem>
void solve(const Threads& threads, const Problem& problem) {
  schedule<Real>(threads, problem);
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
