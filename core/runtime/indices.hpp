// The range of a tensor of indices, which is checked wherever the calling thread can read them.
#pragma once

#include <optional>
#include <string_view>

#include "core/runtime/checks.hpp"

namespace quern::detail {

struct IndexRange {
  /// Throws unless each index is from 0 to `count - 1`, or is `ignored`.
  void check() const;

  /// Whether that is so in one of some parts, which together cover them all.
  bool holds_in(Index part, Index parts) const;

  std::string_view operation;
  Named indices;
  Index count;
  std::optional<Index> ignored = std::nullopt;
};

/// On the host they are checked before any kernel runs, once earlier work has written them.
template <class Problem>
concept HasIndices = requires(const Problem& problem) {
  problem.range->check();
};

}  // namespace quern::detail
