// The step from a call, which is compiled once, to the code for its execution space.
#pragma once

#include <variant>

#include <quern/detail/entry_points.hpp>

namespace quern::detail {

/// Chooses a schedule for `problem` and launches it. Each operation's `instantiate.cpp` is compiled
/// once for each space to provide this.
template <class Space, class Problem>
void enqueue_on(const Space& exec, const Problem& problem);

template <class Problem>
void enqueue(const Executor& executor, const Problem& problem) {
  std::visit([&](const auto* exec) { enqueue_on(*exec, problem); }, executor.instance);
}

}  // namespace quern::detail
