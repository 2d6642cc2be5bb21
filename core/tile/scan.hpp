// Prefix sums of counts.
#pragma once

#include "core/tile/reduce.hpp"

namespace quern::detail {

/// A subgroup replaces each of `count` values by the sum of those before it, and returns the total.
template <class Backend>
QUERN_INLINE int scan_in_subgroup(int* values, int count, int lane) {
  constexpr int lanes = Backend::subgroup_width;
  int total = 0;
  QUERN_UNROLL_BY(1)
  for (int first = 0; first < count; first += lanes) {
    const int own = first + lane < count ? values[first + lane] : 0;
    int sum = own;
    QUERN_UNROLL
    for (int distance = 1; distance < lanes; distance *= 2) {
      const int earlier = Backend::shuffle(sum, max(lane - distance, 0));
      if (lane >= distance) sum += earlier;
    }
    if (first + lane < count) values[first + lane] = total + sum - own;
    total += Backend::shuffle(sum, lanes - 1);
  }
  return total;
}

/// The same by a team of so many `Subgroups`, for values in scratch, between barriers of its own.
template <class Backend, int Subgroups, class Team>
QUERN_INLINE void scan_in_team(const Team& team, int* values, int count, int (&totals)[Subgroups]) {
  constexpr int lanes = Backend::subgroup_width;
  const int lane = team.thread() % lanes;
  const int subgroup = team.thread() / lanes;
  const int share = (count + Subgroups * lanes - 1) / (Subgroups * lanes) * lanes;
  const int own = clamp_to(count - subgroup * share, share);
  values += min(subgroup * share, count);
  team.barrier();
  const int total = scan_in_subgroup<Backend>(values, own, lane);
  if (lane == 0) totals[subgroup] = total;
  team.barrier();
  static_assert(Subgroups <= lanes);
  const int earlier = reduce_lanes<Backend>(lane < subgroup ? totals[lane] : 0, Add{}, lanes);
  for (int i = lane; i < own; i += lanes) values[i] += earlier;
  team.barrier();
}

}  // namespace quern::detail
