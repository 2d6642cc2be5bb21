// The choice among packs, gathers, tiles and single elements, for every map.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/patterns/map/crossing.hpp"
#include "core/patterns/map/kernel.hpp"
#include "core/patterns/map/problem.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {

/// Whether every line is contiguous, and starts on a boundary of packs of `width` elements.
template <MapProblem Problem>
bool moves_in_packs(const Problem& map, int width) {
  for (int tensor = 0; tensor < Problem::tensors; ++tensor) {
    const int size = size_of(map.types[tensor]);
    const int bytes = min(width * size, pack_bytes);
    const auto keeps_alignment = [&](const auto& axis) {
      return axis.strides[tensor] * size % bytes == 0;
    };
    if (map.along.strides[tensor] != 1 ||
        reinterpret_cast<std::uintptr_t>(map.data[tensor]) % bytes != 0 ||
        !std::all_of(map.starts.axes, map.starts.axes + map.starts.rank, keeps_alignment)) {
      return false;
    }
  }
  return true;
}

template <class Backend, class T, int Width, bool Mixed, class Space, MapProblem Problem>
void launch_map(const Space& exec, const Problem& map) {
  using Tuning = typename Backend::template Tuning<T>;
  const auto run = [&]<class Walk>(std::string_view name) {
    launch<Backend>(exec, map.label.or_else(name),
                    Elementwise<Backend, T, Problem, Walk, Mixed>(map));
  };
  const bool is_packed = moves_in_packs(map, Width);
  if constexpr (!Mixed && Backend::subgroup_width > 1) {
    // A gather has no idle lanes at the ends of short lines.
    constexpr int threads = Tuning::elementwise_packed.threads;
    using Walk = GatheringWalk<Backend, Problem, Width, threads>;
    const bool has_short_lines = map.starts.rank > 1 && map.along.extent < threads * Width;
    if (take_schedule("gather", !is_packed || has_short_lines) && Walk::holds(map))
      return run.template operator()<Walk>("gather");
  }
  if constexpr (Mixed && Problem::tensors == 2 && Backend::subgroup_width > 1) {
    const CrossingMap<Backend, T, Problem, Tuning::crossing> kernel(map);
    if (is_floating(map.types[0]) && take_schedule("crossing", kernel.is_worthwhile()))
      return launch<Backend>(exec, map.label.or_else("crossing"), kernel);
  }
  constexpr LineTile packed = Mixed               ? Tuning::elementwise_mixed
                              : Problem::is_unary ? Tuning::elementwise_unary
                                                  : Tuning::elementwise_packed;
  constexpr LineTile scalar = Mixed ? Tuning::elementwise_mixed : Tuning::elementwise_scalar;
  constexpr LineTile small = Mixed ? packed : Tuning::elementwise_small;
  if (is_packed && take_schedule("packed")) {
    const bool is_small = take_schedule("small", map.elements() * sizeof(T) <= 8 << 20);
    return is_small ? run.template operator()<LineWalk<Backend, Problem, Width, small>>("packed")
                    : run.template operator()<LineWalk<Backend, Problem, Width, packed>>("packed");
  }
  run.template operator()<LineWalk<Backend, Problem, 1, scalar>>("scalar");
}

template <class Backend, class T, class Space, MapProblem Problem>
void schedule(const Space& exec, const Problem& map) {
  if constexpr (Problem::mixes_types) {
    using Real = RealOf<T>;
    constexpr int width = Backend::template Tuning<Real>::elementwise_width;
    if (!map.has_one_type()) return launch_map<Backend, Real, width, true>(exec, map);
  }
  launch_map<Backend, T, Backend::template Tuning<T>::elementwise_width, false>(exec, map);
}

}  // namespace quern::detail
