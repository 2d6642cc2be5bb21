#include "core/src/workspace.hpp"

#include <algorithm>
#include <exception>
#include <map>
#include <utility>
#include <vector>

#include <quern/workspace.hpp>

namespace quern {
namespace {

constexpr Index smallest_block = 256 << 10;

/// Outgrown blocks stay, as queued or captured work may use them.
struct Blocks {
  std::mutex mutex;
  std::vector<std::shared_ptr<void>> all;
  Index latest_bytes = 0;
};

struct Registry {
  std::mutex mutex;
  std::map<std::pair<std::string_view, detail::portable::Queue>, Blocks> instances;
};

/// Never destroyed: `Kokkos::finalize` may run during static destruction.
Registry& registry() {
  static auto& kept = *new Registry;
  return kept;
}

Blocks& blocks_of(std::string_view space, detail::portable::Queue queue) {
  const std::scoped_lock lock(registry().mutex);
  if (registry().instances.empty()) Kokkos::push_finalize_hook(release_workspace);
  return registry().instances[{space, queue}];
}

}  // namespace

detail::Workspace::Workspace(std::string_view space, portable::Queue queue, Index bytes,
                             const Allocate& allocate) {
  Blocks& blocks = blocks_of(space, queue);
  turn_ = std::unique_lock(blocks.mutex);
  if (bytes > blocks.latest_bytes) {
    Index size = std::max({bytes, 2 * blocks.latest_bytes, smallest_block});
    try {
      blocks.all.push_back(allocate(size));
    } catch (const std::exception&) {
      if (size == bytes) throw;
      size = bytes;  // there may be room for what the call needs, if not for more
      blocks.all.push_back(allocate(size));
    }
    blocks.latest_bytes = size;
  }
  data_ = blocks.all.back().get();
}

void release_workspace() {
  const std::scoped_lock lock(registry().mutex);
  for (auto& [instance, blocks] : registry().instances) {
    const std::scoped_lock turn(blocks.mutex);
    if (blocks.all.empty()) continue;
    Kokkos::fence("quern::release_workspace");
    blocks.all.clear();
    blocks.latest_bytes = 0;
  }
}

}  // namespace quern
