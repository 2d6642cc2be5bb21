// Memory that the library keeps for each instance, for schedules that take more than one launch.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string_view>

#include <Kokkos_Core.hpp>

#include "backends/portable/launch.hpp"

namespace quern::detail {

/// While one lives, no other thread has this instance's workspace. The instance's own order then
/// keeps the launches of different calls apart.
class Workspace {
 public:
  using Allocate = std::function<std::shared_ptr<void>(Index bytes)>;

  Workspace(std::string_view space, portable::Queue queue, Index bytes, const Allocate& allocate);

  /// Arbitrary contents, aligned for any pack.
  void* data() const { return data_; }

 private:
  std::unique_lock<std::mutex> turn_;
  void* data_;
};

template <class Backend, class Space>
Workspace workspace_of(const Space& exec, Index bytes) {
  return {Space::name(), Backend::queue_of(exec), bytes, [&](Index size) {
            if (Backend::is_capturing(exec)) {
              throw std::runtime_error(
                  "quern: this call needs a larger workspace, which cannot be allocated during a "
                  "capture. Make the same call once on this instance beforehand.");
            }
            using Bytes = Kokkos::View<char*, typename Space::memory_space>;
            const auto owner = std::make_shared<Bytes>(
                Kokkos::view_alloc(exec, "quern::workspace", Kokkos::WithoutInitializing), size);
            return std::shared_ptr<void>(owner, owner->data());
          }};
}

}  // namespace quern::detail
