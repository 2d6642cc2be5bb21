// A group is the threads that hold a row. All of them must make each call.
#pragma once

#include "core/math/values.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

/// A thread that reduces its own part of a row.
struct NoGroup {
  static constexpr bool holds_whole_rows = false;

  template <class Real>
  QUERN_INLINE static Real max(Real value) {
    return value;
  }
  template <class Sums>
  QUERN_INLINE static Sums sum(Sums sums) {
    return sums;
  }
  QUERN_INLINE static bool any(bool holds) { return holds; }
};

/// Some lanes of a subgroup. All the other lanes must make the same calls.
template <class Backend, int Lanes>
struct LaneGroup {
  static constexpr bool holds_whole_rows = true;
  struct Scratch {};

  template <class Team>
  QUERN_INLINE static LaneGroup of(const Team& /*team*/, Scratch& /*scratch*/, int /*threads*/) {
    return {};
  }

  template <class Real>
  QUERN_INLINE static Real max(Real value) {
    return reduce_lanes<Backend>(value, Larger<Backend>{}, Lanes);
  }
  template <class Sums>
  QUERN_INLINE static Sums sum(Sums sums) {
    return reduce_lanes<Backend>(sums, Add{}, Lanes);
  }

  /// Whether a condition on a row holds for any of those whose threads must make the same calls.
  QUERN_INLINE static bool any(bool holds) { return Backend::any(holds); }
};

/// A team of up to `Threads`. Its scratch serves for one row.
template <class Backend, class Real, int Threads>
struct TeamGroup {
  static constexpr int width = Backend::subgroup_width;
  static constexpr int subgroups = Threads / width;
  static_assert(width % subgroups == 0, "a part of one subgroup must span the partial results");

  /// Each kind of reduction has its own, so that one barrier is enough unless two alike follow.
  struct Scratch {
    Real max[subgroups];
    Real sum[subgroups];
    TwoSums<Real> sums[subgroups];
  };

  template <class Team>
  struct Of {
    static constexpr bool holds_whole_rows = true;

    QUERN_INLINE Real max(Real value) const {
      return reduce<1>(value, Larger<Backend>{}, scratch.max);
    }
    QUERN_INLINE Real sum(Real value) const { return reduce<2>(value, Add{}, scratch.sum); }
    QUERN_INLINE TwoSums<Real> sum(TwoSums<Real> sums) const {
      return reduce<3>(sums, Add{}, scratch.sums);
    }

    /// All threads agree already. The vote tells the compiler so.
    QUERN_INLINE static bool any(bool holds) { return Backend::any(holds); }

    template <int Kind, class Value, class Combine>
    QUERN_INLINE Value reduce(Value value, Combine combine, Value* partials) const {
      if (last_kind == Kind) team.barrier();
      last_kind = Kind;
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
    mutable int last_kind = 0;
  };

  template <class Team>
  QUERN_INLINE static Of<Team> of(const Team& team, Scratch& scratch, int threads) {
    return {team, scratch, threads};
  }
};

}  // namespace quern::detail
