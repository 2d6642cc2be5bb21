// Reductions over lanes and over groups of threads. Every thread gets the result, and the order of
// the operations is fixed, so the bits are too.
#pragma once

#include "core/kernels/numbers.hpp"

namespace quern::detail {

struct Add {
  template <class Real>
  QUERN_INLINE Real operator()(Real a, Real b) const {
    return a + b;
  }
};

template <class Backend>
struct Larger {
  template <class Real>
  QUERN_INLINE Real operator()(Real a, Real b) const {
    return Backend::max(a, b);
  }
};

/// Over each `count` lanes that are `step` apart. Both are powers of two.
template <class Backend, class Real, class Combine>
QUERN_INLINE Real reduce_lanes(Real value, Combine combine, int count, int step = 1) {
  QUERN_UNROLL
  for (int distance = 1; distance < Backend::subgroup_width; distance *= 2) {
    if (distance < count) value = combine(value, Backend::shuffle_xor(value, distance * step));
  }
  return value;
}

/// The scratch for one reduction over groups of consecutive threads.
template <class Backend, class Real, int Threads>
class GroupReduction {
  static constexpr int width = Backend::subgroup_width;
  static_assert(Threads <= width * width, "one subgroup must span the partial results");

 public:
  /// The whole team must call this, and only once.
  template <class Team, class Combine>
  QUERN_INLINE Real operator()(const Team& team, PowerOfTwo group, Real value, Combine combine) {
    value = reduce_lanes<Backend>(value, combine, group.value());
    if (Threads == width || group.value() <= width) return value;

    const int thread = team.thread();
    if (thread % width == 0) partial_[thread / width] = value;
    team.barrier();
    const int subgroups = group.value() / width;
    value = partial_[thread / group * subgroups + (thread & (subgroups - 1))];
    return reduce_lanes<Backend>(value, combine, subgroups);
  }

 private:
  Real partial_[Threads / width];
};

}  // namespace quern::detail
