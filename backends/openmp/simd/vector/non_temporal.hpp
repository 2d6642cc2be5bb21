// Stores that bypass the cache. An ordinary store first reads its line from memory, which is a
// third of a copy's traffic, and wasted on an output that the cache cannot keep anyway.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "backends/openmp/simd/threads.hpp"
#include "backends/openmp/simd/vector/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

inline bool outgrows_cache(double bytes) { return bytes >= 24 << 20; }

/// A core of the Skylake Xeons has so few such stores in flight that ordinary ones to lines that
/// were fetched ahead are faster, while the threads are too few to saturate the memory.
inline bool non_temporal_is_slow([[maybe_unused]] const Threads& threads) {
#if HWY_ARCH_X86
  return threads.count() <= 4 &&
         (__builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake"));
#else
  return false;
#endif
}

/// As `std::copy_n`, which rounds if `T` is narrower; `count` is then a cache line or more. The
/// thread must call `fence_non_temporal` before another reads the result.
template <class From, class T>
HWY_INLINE void copy_non_temporal(const From* from, Index count, T* to) {
  constexpr Index line = cache_line / sizeof(T);
  const auto misplaced = static_cast<Index>(-reinterpret_cast<std::uintptr_t>(to) % cache_line);
  const Index begin = min(misplaced / Index{sizeof(T)}, count);
  const Index end = count - (count - begin) % line;
  const auto store_loose = [&](Index first, Index loose) {
    if constexpr (std::is_same_v<From, T>) {
      std::memcpy(to + first, from + first, loose * sizeof(T));
    } else {
      T rounded[line];
      const Index start = min(first, count - line);
      for (Index i = 0; i < line; i += lanes<From>) store(load(from + start + i), rounded + i);
      std::memcpy(to + first, rounded + first - start, loose * sizeof(T));
    }
  };
  if (begin > 0) store_loose(0, begin);
  for (Index i = begin; i < end; i += lanes<T>) {
    if constexpr (std::is_same_v<From, T>) {
      hn::Stream(load(from + i), Tag<T>(), to + i);
    } else {
      constexpr Tag<std::uint16_t> bits;
      hn::Stream(hn::Combine(bits, rounded_to<T>(load(from + i + lanes<From>)),
                             rounded_to<T>(load(from + i))),
                 bits, reinterpret_cast<std::uint16_t*>(to + i));
    }
  }
  if (end < count) store_loose(end, count - end);
}

/// The same bit for bit, for any type.
template <class T>
HWY_INLINE void move_non_temporal(const T* from, Index count, T* to) {
  copy_non_temporal(reinterpret_cast<const std::uint8_t*>(from), count * Index{sizeof(T)},
                    reinterpret_cast<std::uint8_t*>(to));
}

inline void fence_non_temporal() { hwy::FlushStream(); }

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
