// Where the workspace's memory comes from.
#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>

#include <Kokkos_Core.hpp>

#include <quern/dims.hpp>

namespace quern::detail {

/// What Kokkos Tools call a block.
inline constexpr const char* workspace_label = "quern::workspace";

/// Arbitrary contents, aligned for any pack.
struct Block {
  void* data = nullptr;
  Index bytes = 0;
  int device = 0;
  void (*free)(const Block&) = nullptr;  ///< waits for all work that may use it
};

[[noreturn]] inline void throw_out_of_memory(Index bytes) {
  throw std::runtime_error("quern: there is no memory for a workspace of " + std::to_string(bytes) +
                           " bytes");
}

/// Of one instance.
class Allocator {
 public:
  /// The name of a space, a device, and something on that which runs work in order.
  using Queue = std::tuple<std::string_view, int, std::uintptr_t>;

  virtual Queue queue() const = 0;

  /// Throws `std::runtime_error` if there is no room.
  virtual Block allocate(Index bytes) const = 0;

  /// Frees a block of this device once the queue's work so far is done. Not during a capture.
  virtual void retire(const Block& block) const { block.free(block); }

  /// The number of the capture, if launches are going into a graph.
  virtual std::optional<std::uint64_t> capture() const { return std::nullopt; }

  /// Keeps `token` for as long as that graph, or any copy of it, can run.
  virtual void attach_to_graph(const std::shared_ptr<void>& /*token*/) const {}

 protected:
  ~Allocator() = default;
};

namespace portable {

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

}  // namespace portable
}  // namespace quern::detail
