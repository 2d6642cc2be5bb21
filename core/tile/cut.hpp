#pragma once

#include "core/base/numbers.hpp"

namespace quern::detail {

/// A line as the loose elements before its first pack boundary, whole packs, and more loose ones.
template <int Width, class Position>
struct Cut {
  /// Threads that it takes to have one for each loose element.
  static constexpr int loose_threads = 2 * (Width - 1);

  QUERN_INLINE Cut(int misaligned_by, Position line_length)
      : length(line_length),
        begin(Width == 1 ? 0 : static_cast<int>(min(length, -misaligned_by & (Width - 1)))),
        end(begin + ((length - begin) & -Width)) {}

  /// The position of a thread's loose element: `length` or more if it has none.
  QUERN_INLINE Position loose(int thread) const {
    return thread < begin ? thread : end + (thread - begin);
  }

  Position length;
  int begin;  ///< of the whole packs
  Position end;
};

}  // namespace quern::detail
