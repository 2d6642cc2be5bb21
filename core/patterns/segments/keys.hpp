// A stable sort brings each segment's entries together, in an order that is the same every time.
// What is sorted is keys: a row in the upper bits, and below it the number of an entry in its slab.
#pragma once

#include <bit>
#include <cstdint>

#include "core/patterns/segments/problem.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail {

using Key = std::uint64_t;

/// A key's other 41 bits count more rows than any memory holds.
inline constexpr int entry_bits = 23;

QUERN_INLINE Key key_for(Index row, int entry) {
  return static_cast<Key>(row) << entry_bits | static_cast<Key>(entry);
}
QUERN_INLINE Index row_in(Key key) { return static_cast<Index>(key >> entry_bits); }

/// Some consecutive entries, which are sorted together.
struct EntrySlab {
  /// An index that is out of range gets the row after the table's last, and so sorts last.
  QUERN_INLINE Key key_of(const Segments& problem, int entry) const {
    const Index index = problem.indices[problem.entries[first + entry][0]];
    return key_for(is_below(index, problem.rows) ? index : problem.rows, entry);
  }

  /// Where a key's entry lies in the list.
  QUERN_INLINE Index offset_of(const Segments& problem, Key key) const {
    return problem.entries[first + static_cast<Index>(key % (Key{1} << entry_bits))][1];
  }

  Index first;
  int count;
};

/// As long as the keys and the workspace allow, if each entry needs so many bytes of half of that.
inline int slab_length(const Segments& problem, Index bytes_of_entry) {
  const Index most = max(workspace_limit() / 2 / bytes_of_entry, 1);
  return clamp_to(min(problem.entries.count, most), 1 << entry_bits);
}

template <class Visit>
void for_each_slab(const Segments& problem, int length, const Visit& visit) {
  for (Index first = 0; first < problem.entries.count; first += length)
    visit(EntrySlab{first, clamp_to(problem.entries.count - first, length)});
}

/// The passes of a radix sort of rows up to `last`, from the lowest digit on.
struct Digits {
  Digits(Index last, int most_bits) {
    const int all = max(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(last))), 1);
    passes = static_cast<int>(divide_up(all, most_bits));
    bits = static_cast<int>(divide_up(all, passes));
  }

  QUERN_INLINE int of(Key key, int pass) const {
    return static_cast<int>(row_in(key) >> pass * bits & ((1 << bits) - 1));
  }

  int passes;
  int bits;
};

}  // namespace quern::detail
