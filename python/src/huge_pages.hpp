// The first writes to a large new array fault on every page, which takes several times as long as
// most kernels. So quern asks Linux for huge pages there, as NumPy does for its own arrays.
#pragma once

#include <cstddef>
#include <cstdint>

#include <quern/detail/basic_tensor_ref.hpp>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace quern::python {

/// `tensor` is dense, on the host, and about to be written whole.
inline void prefer_huge_pages([[maybe_unused]] const MutableTensorRef& tensor) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t page = 2 << 20;
  const auto bytes = static_cast<std::size_t>(tensor.size()) * size_of(tensor.type());
  if (bytes < 2 * page) return;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(tensor.data()) % page;
  // It is only advice, which a kernel may decline.
  madvise(static_cast<std::byte*>(tensor.data()) + skipped, (bytes - skipped) / page * page,
          MADV_HUGEPAGE);
#endif
}

}  // namespace quern::python
