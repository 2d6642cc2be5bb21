// A subgroup is `subgroup_width` consecutive threads of a team, its lanes, that can exchange
// values without scratch. All lanes must make each exchange together.
#pragma once

#include <cstdint>

#include "core/base/compiler.hpp"

namespace quern::detail::portable {

struct Subgroup {
  static constexpr int subgroup_width = 1;

  /// The `value` of the given lane.
  template <class Real>
  QUERN_INLINE static Real shuffle(Real value, int /*lane*/) {
    return value;
  }

  /// The `value` of the lane whose number differs from this one's in the bits of `mask`.
  template <class Real>
  QUERN_INLINE static Real shuffle_xor(Real value, int /*mask*/) {
    return value;
  }

  /// Whether a condition holds in any lane.
  QUERN_INLINE static bool any(bool holds) { return holds; }

  /// A bit for each lane in which it holds.
  QUERN_INLINE static std::uint64_t ballot(bool holds) { return holds ? 1 : 0; }

  /// Shows what each lane has stored in scratch to the others.
  QUERN_INLINE static void subgroup_barrier() {}

  /// `value`, but a GPU's compiler does not know that. So it rematerialises what a lane works out
  /// from it after a long loop, which then takes no registers during the loop.
  QUERN_INLINE static int afresh(int value) { return value; }
};

}  // namespace quern::detail::portable
