// The choice between packs and single elements, for every map.
#pragma once

#include <algorithm>
#include <cstdint>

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
  if (moves_in_packs(map, Width) && take_schedule("packed")) {
    using Kernel = Elementwise<Backend, T, Problem, Width, Tuning::elementwise_packed, Mixed>;
    launch<Backend>(exec, map.label.or_else("packed"), Kernel(map));
  } else {
    using Kernel = Elementwise<Backend, T, Problem, 1, Tuning::elementwise_scalar, Mixed>;
    launch<Backend>(exec, map.label.or_else("scalar"), Kernel(map));
  }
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
