// Contiguous elements that begin and end anywhere, on their way to scratch in aligned packs.
#pragma once

#include "core/base/pack.hpp"

namespace quern::detail {

/// Starts to copy the aligned pack at `offset` from `start`, of which it reads only what lies from
/// `start` on, and no more than `count` elements.
template <class Backend, class T>
QUERN_INLINE void stage_pack(T* target, const T* start, Index offset, int count) {
  if (offset >= 0) [[likely]] {
    if (count > 0) Backend::stage(target, start + offset, count);
    return;
  }
  QUERN_UNROLL_BY(1)
  for (auto i = static_cast<int>(-offset); i < count; ++i) target[i] = start[offset + i];
}

}  // namespace quern::detail
