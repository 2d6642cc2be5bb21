// Copies of one line, bit for bit.
#pragma once

#include "backends/openmp/simd/vector/non_temporal.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class T>
HWY_INLINE void copy_line(const T* from, Index from_stride, T* to, Index to_stride, Index count) {
  for (Index i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
}

template <class T>
HWY_INLINE void copy_run(const T* from, T* to, Index count, bool non_temporal) {
  if (non_temporal) return copy_non_temporal(from, count, to);
  if (count < lanes<T>) return copy_line(from, 1, to, 1, count);
  for (Index i = 0; i < count - lanes<T>; i += lanes<T>) store(load(from + i), to + i);
  store(load(from + count - lanes<T>), to + count - lanes<T>);
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
