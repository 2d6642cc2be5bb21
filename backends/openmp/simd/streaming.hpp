// Stores that bypass the cache. An ordinary store first reads its line from memory, which is a
// third of a copy's traffic, and wasted on an output that the cache cannot keep anyway.
#pragma once

#include <cstdint>
#include <cstring>

#include "backends/openmp/simd/threads.hpp"
#include "backends/openmp/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

inline bool outgrows_cache(double bytes) { return bytes >= 24 << 20; }

/// As `memcpy`. The thread must call `finish_streaming` before another reads the result.
inline void stream(void* to, const void* from, Index bytes) {
  auto* const target = static_cast<std::uint8_t*>(to);
  const auto* const source = static_cast<const std::uint8_t*>(from);
  const auto misplaced = static_cast<Index>(-reinterpret_cast<std::uintptr_t>(to) % cache_line);
  const Index begin = min(misplaced, bytes);
  const Index end = bytes - (bytes - begin) % cache_line;
  if (begin > 0) std::memcpy(target, source, begin);
  for (Index i = begin; i < end; i += lanes<std::uint8_t>) {
    hn::Stream(load(source + i), Tag<std::uint8_t>(), target + i);
  }
  if (end < bytes) std::memcpy(target + end, source + end, bytes - end);
}

inline void finish_streaming() { hwy::FlushStream(); }

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
