// The schedules of the segments pattern. Its indices have been checked.
#pragma once

#include "backends/openmp/simd/patterns/gather.hpp"
#include "backends/openmp/simd/patterns/scatter_sorted.hpp"
#include "backends/openmp/simd/patterns/scatter_tallied.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
void schedule(const Threads& threads, const Scattering& problem) {
  with_element<Real>(problem.type, [&]<class T>(T /*tag*/) {
    const TalliedScatter<T> tallied(threads, problem);
    if (tallied.fits() && take_schedule("tallied", tallied.is_preferred())) return tallied.run();
    SortedScatter<T>(threads, problem).run();
  });
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
