// A model at one set of extents and strides: calls of the library, on tensors whose places are
// fixed but for a few addresses.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/model/device.hpp"

namespace quern::detail::model {

struct Buffer {
  enum class Owner : std::uint8_t { caller, model, arena };

  Owner owner = Owner::arena;
  Index number = 0;            ///< the caller's: among the run's inputs, and then its outputs
  const void* data = nullptr;  ///< the model's
  Index bytes = 0;             ///< in the arena, from `offset` on
  Index offset = 0;
};

/// A tensor in a buffer, or none.
struct Place {
  explicit operator bool() const { return buffer >= 0; }
  bool operator==(const Place&) const = default;

  int buffer = -1;
  Index offset = 0;  ///< in elements
  ElementType type = ElementType::float32;
  Dims extents = {};
  Dims strides = {};
};

struct Step {
  static constexpr int most_tensors = 16;
  using Tensors = std::array<std::optional<MutableTensorRef>, most_tensors>;

  enum class Kind : std::uint8_t {
    call,
    elementwise,  ///< its result may take the place of an input that lies alike
    copy,         ///< likewise, and then it has nothing to do
  };

  std::string name;
  std::vector<Place> tensors;  ///< those that it only reads, and then the others
  int inputs;
  std::function<void(const Executor&, const Tensors&)> launch;
  Kind kind = Kind::call;
  std::string origin = {};  ///< the title of the file's node, if a bad index can make it throw
};

struct Plan {
  /// `addresses` are those of the caller's buffers. It calls `after(step)`, if that is given.
  void run(const Executor& executor, std::span<void* const> addresses,
           const std::function<void(const Step&)>& after = {}) const;

  /// Gives the arena's buffers their offsets, so that those which are never needed at once share
  /// memory.
  void plan_memory();

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  Index arena_bytes = 0;
  std::vector<SharedBlock> constants;  ///< what its steps read of the model's
};

}  // namespace quern::detail::model
