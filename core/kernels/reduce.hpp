// Reductions over lanes and over groups of threads. Every thread gets the result, and the order of
// the operations is fixed, so the bits are too.
#pragma once

#include <cstring>
#include <type_traits>

#include "core/kernels/numbers.hpp"

namespace quern::detail {

struct Add {
  template <class Value>
  QUERN_INLINE static Value identity() {
    return {};
  }

  template <class Value>
  QUERN_INLINE Value operator()(Value a, Value b) const {
    return a + b;
  }
};

template <class Backend>
struct Larger {
  template <class Real>
  QUERN_INLINE static Real identity() {
    return lowest_finite<Real>;
  }

  template <class Real>
  QUERN_INLINE Real operator()(Real a, Real b) const {
    return Backend::max(a, b);
  }
};

/// `Backend::shuffle_xor` of a number, or of a structure of numbers.
template <class Backend, class Value>
QUERN_INLINE Value shuffle_xor(Value value, int mask) {
  if constexpr (std::is_arithmetic_v<Value>) {
    return Backend::shuffle_xor(value, mask);
  } else {
    int words[sizeof(Value) / sizeof(int)];
    memcpy(words, static_cast<void*>(&value), sizeof value);
    QUERN_UNROLL
    for (int& word : words) word = Backend::shuffle_xor(word, mask);
    memcpy(static_cast<void*>(&value), words, sizeof value);
    return value;
  }
}

/// Over each `count` lanes that are `step` apart. Both are powers of two.
template <class Backend, class Value, class Combine>
QUERN_INLINE Value reduce_lanes(Value value, Combine combine, int count, int step = 1) {
  QUERN_UNROLL
  for (int distance = 1; distance < Backend::subgroup_width; distance *= 2) {
    if (distance < count) value = combine(value, shuffle_xor<Backend>(value, distance * step));
  }
  return value;
}

template <class Real>
struct TwoSums {
  QUERN_INLINE TwoSums operator+(const TwoSums& other) const { return {a + other.a, b + other.b}; }

  Real a;
  Real b;
};

// A group is the threads that hold a row. It reduces in two rounds, `first` and `second`, which all
// its threads must call.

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
