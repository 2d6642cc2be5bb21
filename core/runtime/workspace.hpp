// Memory that the library keeps for schedules that take more than one launch: a block for each
// queue, and blocks of its own for each captured graph.
#pragma once

#include <memory>
#include <mutex>

#include "core/base/allocator.hpp"

namespace quern::detail {

/// While one lives, no other thread has this queue's workspace. The queue's own order then keeps
/// the launches of different calls apart. An operation that holds one may call another, which gets
/// the block of the next level.
class Workspace {
 public:
  struct Slot;

  Workspace(const Allocator& allocator, Index bytes);

  /// Arbitrary contents, aligned for any pack.
  void* data() const { return data_; }

 private:
  /// Counts this thread's workspaces.
  struct Level {
    Level();
    ~Level();
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;

    int number;
  };

  Level level_;
  std::shared_ptr<Slot> slot_;
  std::unique_lock<std::mutex> turn_;
  void* data_ = nullptr;
};

template <class Backend, class Space>
Workspace workspace_of(const Space& exec, Index bytes) {
  return {Backend::allocator_of(exec), bytes};
}

}  // namespace quern::detail
