// The lanes of a subgroup that hold the same number, found by votes.
#pragma once

#include <cstdint>
#include <type_traits>

#include <Kokkos_Core.hpp>

#include "core/base/compiler.hpp"

namespace quern::detail {

template <class Backend>
class Peers {
  using Mask = std::conditional_t<(Backend::subgroup_width > 32), std::uint64_t, std::uint32_t>;

 public:
  /// A negative `number` has no peers. Of each that several lanes hold, one lane or more must know
  /// that it `is_repeat`. Such numbers are mostly few, and each takes one vote.
  QUERN_INLINE Peers(int number, bool is_repeat, int lane) : mask_(Mask{1} << lane), lane_(lane) {
    QUERN_UNROLL_BY(1)
    for (Mask repeats = vote(is_repeat); repeats != 0;) {
      const bool is_same = number == Backend::shuffle(number, lowest_of(repeats));
      const Mask same = vote(is_same);
      if (is_same) mask_ = same;
      repeats &= ~same;
    }
  }

  QUERN_INLINE int before() const { return count_of(mask_ & ((Mask{1} << lane_) - 1)); }

  /// The peer after this lane, or for the last the lane itself.
  QUERN_INLINE int next() const {
    const Mask later = mask_ & ~Mask{1} << lane_;
    return later == 0 ? lane_ : lowest_of(later);
  }

 private:
  QUERN_INLINE static Mask vote(bool holds) { return static_cast<Mask>(Backend::ballot(holds)); }

  QUERN_INLINE static int count_of(Mask mask) {
    return Kokkos::Experimental::popcount_builtin(mask);
  }
  QUERN_INLINE static int lowest_of(Mask mask) { return count_of((mask & -mask) - 1); }

  Mask mask_;
  int lane_;
};

}  // namespace quern::detail
