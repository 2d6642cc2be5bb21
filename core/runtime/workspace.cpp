#include "core/runtime/workspace.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <exception>
#include <map>
#include <utility>
#include <vector>

#include <Kokkos_Core.hpp>
#include <pthread.h>

#include <quern/workspace.hpp>

#include "core/base/numbers.hpp"
#include "core/runtime/schedule.hpp"

namespace quern {

struct detail::Workspace::Slot {
  std::mutex turn;
  Block block;
  std::uint64_t last_use = 0;
};

namespace {

using detail::Allocator;
using detail::Block;
using Slot = detail::Workspace::Slot;

/// A queue, and a level of workspace.
using Place = std::pair<Allocator::Queue, int>;

thread_local int levels_held = 0;

/// Nothing tells the library when a queue is destroyed, so it forgets the longest idle.
constexpr std::size_t most_queues = 64;

/// Rounded up, so that growing takes few steps and a block can serve again: to a power of two, or
/// if that is less, a multiple of 16 MiB.
Block allocate_at_least(const Allocator& allocator, Index bytes) {
  constexpr Index smallest = 256 << 10;
  constexpr Index step = 16 << 20;
  if (bytes > smallest && bytes < detail::workspace_limit()) {
    try {
      const auto power = static_cast<Index>(std::bit_ceil(std::uint64_t(bytes)));
      return allocator.allocate(std::min(power, detail::divide_up(bytes, step) * step));
    } catch (const std::exception&) {
      return allocator.allocate(bytes);  // there may be room for what the call needs
    }
  }
  return allocator.allocate(std::max(bytes, smallest));
}

void discard(Block& block) {
  const Block old = std::exchange(block, {});
  if (old.data != nullptr) old.free(old);
}

/// The blocks that captured graphs write. Each belongs to the launches of one capture on one queue.
class GraphBlocks {
 public:
  void* take(const Allocator& allocator, std::uint64_t capture, int level, Index bytes) {
    const std::scoped_lock lock(mutex_);
    const Owner owner{capture, {allocator.queue(), level}};
    const auto own = std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.owner == owner && entry.block.bytes >= bytes;
    });
    if (own != entries_.end()) return own->block.data;

    // Nothing can be freed during a capture, so one that a destroyed graph has left serves again.
    auto entry = std::ranges::find_if(entries_, [&](const Entry& left) {
      return left.is_left_on(allocator) && left.block.bytes >= bytes;
    });
    if (entry == entries_.end()) {
      entries_.reserve(entries_.size() + 1);
      entry = entries_.insert(entries_.end(), {allocate_at_least(allocator, bytes), {}, {}});
    } else {
      --left_;
    }
    const std::shared_ptr<void> token(entry->block.data, [this](void* /*data*/) { ++left_; });
    entry->graph = token;
    allocator.attach_to_graph(token);
    entry->owner = owner;
    return entry->block.data;
  }

  /// Gives back what destroyed graphs have left on the allocator's device.
  void retire_left(const Allocator& allocator) {
    if (left_ == 0) return;
    for (const Block& block : remove([&](const Entry& old) { return old.is_left_on(allocator); })) {
      --left_;
      allocator.retire(block);
    }
  }

  void release(bool of_live_graphs) {
    for (Block& block :
         remove([&](const Entry& entry) { return of_live_graphs || entry.graph.expired(); })) {
      --left_;
      discard(block);
    }
  }

 private:
  using Owner = std::pair<std::uint64_t, Place>;

  struct Entry {
    bool is_left_on(const Allocator& allocator) const {
      return graph.expired() && block.device == std::get<int>(allocator.queue());
    }

    Block block;
    Owner owner;
    std::weak_ptr<void> graph;
  };

  template <class Predicate>
  std::vector<Block> remove(const Predicate& goes) {
    const std::scoped_lock lock(mutex_);
    std::vector<Block> removed;
    removed.reserve(entries_.size());
    std::erase_if(entries_, [&](const Entry& entry) {
      if (!goes(entry)) return false;
      removed.push_back(entry.block);
      return true;
    });
    return removed;
  }

  std::mutex mutex_;
  std::vector<Entry> entries_;
  std::atomic<int> left_ = 0;  ///< how many have lost their graph
};

/// Its own lock is never held while a thread waits for a turn or for a device.
class Registry {
 public:
  /// Never destroyed: `Kokkos::finalize` may run during static destruction, and so may a graph's.
  static Registry& get() {
    Registry* known = current;
    if (known != nullptr) return *known;
    auto fresh = std::make_unique<Registry>();
    if (!current.compare_exchange_strong(known, fresh.get())) return *known;
    Kokkos::push_finalize_hook([] { get().release(true); });
    return *fresh.release();
  }

  static void release_if_used() {
    if (current != nullptr) get().release(false);
  }

  /// For a forked child, whose parent's threads may have held any of the locks.
  static void forget() { current = nullptr; }

  std::shared_ptr<Slot> slot_of(const Place& place) {
    const std::scoped_lock lock(mutex_);
    auto known = slots_.find(place);
    if (known == slots_.end()) known = slots_.emplace(place, std::make_shared<Slot>()).first;
    known->second->last_use = ++uses_;
    return known->second;
  }

  void forget_idle_queues() {
    while (const std::shared_ptr<Slot> idle = remove_surplus_slot()) discard(idle->block);
  }

  GraphBlocks graph_blocks;

 private:
  std::shared_ptr<Slot> remove_surplus_slot() {
    const std::scoped_lock lock(mutex_);
    if (slots_.size() <= most_queues) return nullptr;
    const auto oldest = std::ranges::min_element(
        slots_, {}, [](const auto& entry) { return entry.second->last_use; });
    if (oldest->second.use_count() > 1) return nullptr;
    return std::move(slots_.extract(oldest).mapped());
  }

  void release(bool of_live_graphs) {
    const auto slots = [&] {
      const std::scoped_lock lock(mutex_);
      return slots_;
    }();
    for (const auto& [place, slot] : slots) {
      const std::scoped_lock turn(slot->turn);
      discard(slot->block);
    }
    graph_blocks.release(of_live_graphs);
  }

  static inline std::atomic<Registry*> current = nullptr;

  std::mutex mutex_;
  std::map<Place, std::shared_ptr<Slot>> slots_;
  std::uint64_t uses_ = 0;
};

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, Registry::forget);

}  // namespace

detail::Workspace::Level::Level() : number(levels_held++) {}
detail::Workspace::Level::~Level() { --levels_held; }

detail::Workspace::Workspace(const Allocator& allocator, Index bytes)
    : slot_(Registry::get().slot_of({allocator.queue(), level_.number})), turn_(slot_->turn) {
  Registry& registry = Registry::get();
  if (const auto capture = allocator.capture()) {
    data_ = registry.graph_blocks.take(allocator, *capture, level_.number, bytes);
    return;
  }
  registry.graph_blocks.retire_left(allocator);
  if (bytes > slot_->block.bytes) {
    registry.forget_idle_queues();
    const Block outgrown = std::exchange(slot_->block, allocate_at_least(allocator, bytes));
    if (outgrown.data != nullptr) allocator.retire(outgrown);
  }
  data_ = slot_->block.data;
}

void release_workspace() { Registry::release_if_used(); }

}  // namespace quern
