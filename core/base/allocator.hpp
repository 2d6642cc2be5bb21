// What a back end tells the workspace of its memory and its queues.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>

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

/// The memory and the queue of one instance.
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

}  // namespace quern::detail
