// Finds a block of tokens among packed sequences, which share the blocks' numbers. Those of a
// sequence begin at its own number plus that of the blocks that the tokens before it fill. So up to
// one for each sequence is empty.
#pragma once

#include "core/base/layout.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

/// From all of a packed tensor's rows to those of one sequence. Bad offsets stay within them.
template <class Position>
QUERN_INLINE void narrow_to(const Integers& offsets, Index sequence, Position& start,
                            Position& rows) {
  start = static_cast<Position>(min(max(offsets[sequence], 0), rows));
  rows = static_cast<Position>(min(max(offsets[sequence + 1], start), rows)) - start;
}

/// The last sequence whose numbers begin at `slot` or before, with blocks of so many `tokens`. Each
/// lane probes one at a time.
template <class Backend, class Position>
QUERN_INLINE Position sequence_at(const Integers& offsets, Index sequences, int tokens,
                                  Position slot, int lane) {
  constexpr int width = Backend::subgroup_width;
  Position first = 0;
  auto count = static_cast<Position>(sequences);
  while (count > 1) {
    const Position step = (count + width) / (width + 1);
    const Position probe = first + (lane + 1) * step;
    const bool begun = probe < first + count && offsets[probe] / tokens <= slot - probe;
    // The last shuffle changes nothing, but tells the compiler that all lanes agree.
    const Position passed =
        Backend::shuffle(reduce_lanes<Backend>(begun ? 1 : 0, Add{}, width), 0) * step;
    first += passed;
    count = min(count - passed, step);
  }
  return first;
}

}  // namespace quern::detail
