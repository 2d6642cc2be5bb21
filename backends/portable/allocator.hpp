// The workspace's memory, from plain Kokkos.
#pragma once

#include <cstdint>
#include <new>

#include <Kokkos_Core.hpp>

#include "core/base/allocator.hpp"
#include "core/base/huge_pages.hpp"

namespace quern::detail::portable {

template <class Space>
inline constexpr bool is_host = Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible;

/// Whether a launch returns only when its work is done.
template <class Space>
inline constexpr bool is_synchronous = is_host<Space>;

#ifdef KOKKOS_ENABLE_HPX
template <>
inline constexpr bool is_synchronous<Kokkos::Experimental::HPX> = false;
#endif

template <class Space>
class KokkosAllocator final : public Allocator {
  using Memory = typename Space::memory_space;
  static constexpr std::align_val_t alignment{128};

 public:
  explicit KokkosAllocator(std::uintptr_t queue) : queue_(queue) {}

  Queue queue() const override { return {Space::name(), 0, queue_}; }

  /// Kokkos fences every instance when it frees. Where work is done before its launch returns,
  /// that would only make this thread wait for others.
  Block allocate(Index bytes) const override {
    void* data = nullptr;
    if constexpr (is_synchronous<Space>) {
      data = ::operator new(bytes, alignment, std::nothrow);
      if (data == nullptr) throw_out_of_memory(bytes);
      prefer_huge_pages(data, bytes);
      Kokkos::Tools::allocateData(handle(), workspace_label, data, bytes);
    } else {
      data = Memory().allocate(workspace_label, bytes);
    }
    return {.data = data, .bytes = bytes, .free = free};
  }

 private:
  static auto handle() { return Kokkos::Tools::make_space_handle(Memory::name()); }

  static void free(const Block& block) {
    if constexpr (is_synchronous<Space>) {
      Kokkos::Tools::deallocateData(handle(), workspace_label, block.data, block.bytes);
      ::operator delete(block.data, alignment);
    } else {
      Kokkos::fence(workspace_label);
      Memory().deallocate(workspace_label, block.data, block.bytes);
    }
  }

  std::uintptr_t queue_;
};

}  // namespace quern::detail::portable
