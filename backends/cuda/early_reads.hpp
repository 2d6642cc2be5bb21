// From Hopper on, a kernel's first teams ask the L2 cache for its small inputs while they wait for
// the previous kernel. That is safe where that one still writes them, as all writes pass
// through the same cache.
#pragma once

#include <cstdint>

#include "core/base/footprint.hpp"

namespace quern::detail::cuda {

class EarlyReads {
 public:
  EarlyReads() = default;

  /// So many `teams` share the work.
  EarlyReads(const Footprints& inputs, int teams) : teams_(teams) {
    Index room = most_bytes;
    for (int i = 0; i < count; ++i) {
      const auto address = reinterpret_cast<std::uintptr_t>(inputs[i].first());
      const auto skipped = static_cast<Index>(-address % unit);
      const Index bytes = min(inputs[i].bytes() - skipped, room) / unit * unit;
      if (bytes <= 0 || inputs[i].bytes() > most_bytes) continue;
      room -= bytes;
      const Index share = divide_up(bytes, Index{teams} * least_share) * least_share;
      ranges_[i] = {address + skipped, static_cast<int>(bytes), static_cast<int>(share)};
    }
  }

  __device__ __forceinline__ void start() const {
#if __CUDA_ARCH__ >= 900
    const auto team = static_cast<int>(blockIdx.x);
    if (team >= teams_ || threadIdx.x != blockDim.x - 1) return;
    QUERN_UNROLL
    for (const Range& range : ranges_) {
      const int first = team * range.share;
      const int bytes = min(range.share, range.bytes - first);
      if (bytes <= 0) continue;
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(range.address + first),
                   "r"(bytes));
    }
#endif
  }

 private:
  static constexpr int count = std::tuple_size_v<Footprints>;
  static constexpr Index most_bytes = 8 << 20;  ///< more would delay the kernel's own first loads
  static constexpr int unit = 16;
  static constexpr int least_share = 1024;

  struct Range {
    std::uintptr_t address;
    int bytes;
    int share;  ///< of a team
  };

  int teams_ = 0;
  Range ranges_[count] = {};
};

}  // namespace quern::detail::cuda
