#pragma once

#include "core/ops/rope/kernels/rotate.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
void schedule(const Space& exec, const RopeProblem& problem) {
  constexpr LineTile tile = Backend::template Tuning<T>::rope;
  using OfNeighbours = RotatePairs<Backend, T, tile, true>;
  const int processors = Backend::processors(exec);
  if (OfNeighbours::has_packs(problem) && take_schedule("neighbours"))
    return launch<Backend>(exec, {"rope", "neighbours"}, OfNeighbours(problem, processors));
  launch<Backend>(exec, {"rope", "partners"},
                  RotatePairs<Backend, T, tile, false>(problem, processors));
}

}  // namespace quern::detail
