// The step from a call, which is compiled once, to the code for its execution space and type.
#pragma once

#include <variant>

#include <quern/detail/entry_points.hpp>

#include "core/runtime/dispatch.hpp"

namespace quern::detail {

/// Chooses a schedule for `problem`, whose data holds `T`, and launches it. The build instantiates
/// this for each family of operations, from backends/instantiate.hpp.
template <class T, class Space, class Problem>
void enqueue_on(const Space& exec, const Problem& problem);

template <class T, class Problem>
void enqueue_as(const Executor& executor, const Problem& problem) {
  std::visit([&](const auto* exec) { enqueue_on<T>(*exec, problem); }, executor.instance);
}

template <class Problem>
void enqueue(const Executor& executor, const Problem& problem) {
  with_type(problem.type, [&]<class T>() { enqueue_as<T>(executor, problem); });
}

}  // namespace quern::detail
