// What an operation that is composed of others needs of its execution space, besides their kernels.
#pragma once

#include <functional>
#include <optional>
#include <variant>

#include <quern/detail/entry_points.hpp>

#include "core/runtime/indices.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {

struct TakeWorkspace {
  std::optional<Workspace>* held;
  Index bytes;
};

/// Throws for a bad index, if the calling thread can read them.
struct CheckIndices {
  const IndexRange* range;
};

using UseAllocator = std::function<void(const Allocator&)>;

/// Copies from the host into the space's memory, and waits for that and all earlier work.
struct Upload {
  void* to = nullptr;
  const void* from = nullptr;
  Index bytes = 0;
};

using Errand = std::variant<TakeWorkspace, CheckIndices, UseAllocator, Upload>;

/// The build instantiates this for each space, from backends/queue.hpp.
template <class Space>
void run_errand(const Space& exec, const Errand& errand);

inline void run_errand_on(const Executor& executor, const Errand& errand) {
  std::visit([&](const auto* exec) { run_errand(*exec, errand); }, executor.instance);
}

}  // namespace quern::detail
