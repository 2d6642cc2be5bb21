// A group is the threads that hold a row. It reduces in two rounds, `first` and `second`, which all
// its threads must call. After a round of `largest`, both may be taken again.
#pragma once

#include "core/tile/reduce.hpp"

namespace quern::detail {

template <class Real>
struct TwoSums {
  QUERN_INLINE TwoSums operator+(const TwoSums& other) const { return {a + other.a, b + other.b}; }

  Real a;
  Real b;
};

/// Some lanes of a subgroup. All the other lanes must make the same calls.
template <class Backend, int Lanes>
struct LaneGroup {
  struct Scratch {};

  template <class Team>
  QUERN_INLINE static LaneGroup of(const Team& /*team*/, Scratch& /*scratch*/, int /*threads*/) {
    return {};
  }

  template <class Real, class Combine>
  QUERN_INLINE Real first(Real value, Combine combine) const {
    return reduce_lanes<Backend>(value, combine, Lanes);
  }

  template <class Sums>
  QUERN_INLINE Sums second(Sums sums) const {
    return reduce_lanes<Backend>(sums, Add{}, Lanes);
  }

  template <class Real>
  QUERN_INLINE Real largest(Real value) const {
    return first(value, Larger<Backend>{});
  }

  /// Whether a condition on a row holds for any of those whose threads must make the same calls.
  QUERN_INLINE static bool any(bool holds) { return Backend::any(holds); }
};

/// A team of up to `Threads`. Its scratch serves for one row.
template <class Backend, class Real, int Threads>
struct TeamGroup {
  static constexpr int width = Backend::subgroup_width;
  static constexpr int subgroups = Threads / width;
  static_assert(subgroups <= width, "one subgroup must span the partial results");

  struct Scratch {
    Real first[subgroups];
    Real sum[subgroups];
    TwoSums<Real> sums[subgroups];
    Real largest[subgroups];
  };

  template <class Team>
  struct Of {
    template <class Combine>
    QUERN_INLINE Real first(Real value, Combine combine) const {
      return reduce(value, combine, scratch.first);
    }

    QUERN_INLINE Real second(Real sum) const { return reduce(sum, Add{}, scratch.sum); }
    QUERN_INLINE TwoSums<Real> second(TwoSums<Real> sums) const {
      return reduce(sums, Add{}, scratch.sums);
    }

    QUERN_INLINE Real largest(Real value) const {
      return reduce(value, Larger<Backend>{}, scratch.largest);
    }

    /// All threads agree already. The vote tells the compiler so.
    QUERN_INLINE static bool any(bool holds) { return Backend::any(holds); }

    template <class Value, class Combine>
    QUERN_INLINE Value reduce(Value value, Combine combine, Value* partials) const {
      const int thread = team.thread();
      value = reduce_lanes<Backend>(value, combine, width);
      if (thread % width == 0) partials[thread / width] = value;
      team.barrier();
      const int other = thread % subgroups;
      value = other * width < threads ? partials[other] : Combine::template identity<Value>();
      return reduce_lanes<Backend>(value, combine, subgroups);
    }

    const Team& team;
    Scratch& scratch;
    int threads;
  };

  template <class Team>
  QUERN_INLINE static Of<Team> of(const Team& team, Scratch& scratch, int threads) {
    return {team, scratch, threads};
  }
};

}  // namespace quern::detail
