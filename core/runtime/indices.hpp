// The range of a tensor of indices, which is checked wherever the calling thread can read them.
#pragma once

#include <optional>
#include <string_view>

#include "core/runtime/checks.hpp"

namespace quern::detail {

struct IndexRange {
  /// Throws unless each index is from 0 to `count - 1`, or is `ignored`.
  void check() const;

  std::string_view operation;
  Named indices;
  Index count;
  std::optional<Index> ignored = std::nullopt;
};

/// A problem with indices points to their `range`. On the host that is checked before any kernel
/// runs, once earlier work has written them.
template <class Backend, class Space, class Problem>
void check_on_host([[maybe_unused]] const Space& exec, [[maybe_unused]] const Problem& problem) {
  if constexpr (Backend::runs_on_host && requires { problem.range->check(); }) {
    Backend::await_queue(exec);
    problem.range->check();
  }
}

}  // namespace quern::detail
