// The execution space under test, for files that do without Kokkos_Core.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include <quern/detail/entry_points.hpp>

namespace quern::test {

/// An instance of the space under test.
class Instance {
 public:
  struct State;  ///< defined in kokkos_space.hpp

  explicit Instance(std::shared_ptr<const State> state);

  /// Another instance, with a queue of its own where the space has such a thing.
  Instance sibling() const;

  const State& state() const { return *state_; }
  detail::Executor executor() const;
  void fence() const;

  /// What Kokkos Tools call it.
  std::uint32_t tools_id() const;

 private:
  std::shared_ptr<const State> state_;
};

/// While one lives, Kokkos is initialised and the named space is under test.
class SpaceUnderTest {
 public:
  /// `name` is the space's class name in lower case, or empty for the library's best space.
  explicit SpaceUnderTest(std::string_view name);
  ~SpaceUnderTest();
  SpaceUnderTest(const SpaceUnderTest&) = delete;
  SpaceUnderTest& operator=(const SpaceUnderTest&) = delete;
};

/// False if Kokkos was built for a GPU and finds none, in which case it would abort.
bool kokkos_can_start();

/// The default instance.
const Instance& instance();

inline detail::Executor executor() { return instance().executor(); }
inline Memory space_memory() { return executor().memory; }
inline bool on_gpu() { return space_memory() == Memory::device; }

using Allocation = std::shared_ptr<std::byte>;

/// Uninitialised, and aligned to at least 64 bytes.
Allocation allocate(Memory memory, Index bytes);

/// Waits for all queued work first, and for the copy.
void copy_bytes(void* to, Memory to_memory, const void* from, Memory from_memory, Index bytes);

}  // namespace quern::test
