// The first writes to large new memory fault on every page, which takes several times as long as
// most kernels. So quern asks Linux for huge pages there, as NumPy does for its own arrays.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace quern::detail {

/// `data` is on the host, and about to be written from its start on.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t page = 2 << 20;
  if (bytes < 2 * page) return;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(data) % page;
  // It is only advice, which a kernel may decline.
  madvise(static_cast<std::byte*>(data) + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
#endif
}

}  // namespace quern::detail
