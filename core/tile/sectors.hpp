// Stores that fill whole sectors, whatever a row's alignment. On a GPU, a sector that one
// instruction writes in part costs about four times as much as a whole one. Misaligned loads cost
// next to nothing.
#pragma once

#include <cstdint>

#include "core/base/pack.hpp"

namespace quern::detail {

inline constexpr int sector_bytes = 32;

/// How many elements lie between the start of a sector and `element`.
template <class T>
QUERN_INLINE int place_in_sector(const T* element) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(element) % sector_bytes / sizeof(T));
}

/// One of `lanes` that take the elements of a contiguous run in turn.
struct Interleaving {
  int lane;
  int lanes;
};

/// Stores a lane's elements from `own` on, as far as the run has `reach` more. The lanes beyond
/// the last sector boundary are one element behind the others, so only the run's two ends are
/// partial.
template <class T, int Width>
QUERN_INLINE void store_interleaved(T* own, int reach, Interleaving by,
                                    const Pack<T, Width>& elements) {
  const bool lags = by.lane + place_in_sector(own - by.lane) >= by.lanes;
  const int lag = lags ? by.lanes : 0;
  QUERN_UNROLL
  for (int j = 0; j < Width; ++j) {
    const int before = (j + Width - 1) % Width;
    const int place = j == 0 ? (lags ? before * by.lanes : 0) : j * by.lanes - lag;
    T* const target = j == 0 ? own + place : own - lag + j * by.lanes;
    // Read both first, or Clang selects between their addresses, and keeps them in memory.
    const T behind = elements[before];
    const T level = elements[j];
    if (place < reach) *target = lags ? behind : level;
  }
}

}  // namespace quern::detail
