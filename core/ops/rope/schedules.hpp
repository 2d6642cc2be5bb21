#pragma once

#include "core/ops/rope/kernels/rotate.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {

template <class Backend, class T, bool Neighbours, class Space>
void launch_rope(const Space& exec, const Label& label, const RopeProblem& problem) {
  using Tuning = typename Backend::template Tuning<T>;
  const int processors = Backend::processors(exec);
  const RotatePairs<Backend, T, Tuning::rope, Neighbours> kernel(problem, processors);
  if (kernel.shares_angles()) return launch<Backend>(exec, label, kernel);
  launch<Backend>(exec, label,
                  RotatePairs<Backend, T, Tuning::rope_alone, Neighbours>(problem, processors));
}

template <class Backend, class T, class Space>
void schedule(const Space& exec, const RopeProblem& problem) {
  using OfNeighbours = RotatePairs<Backend, T, Backend::template Tuning<T>::rope, true>;
  if (OfNeighbours::has_packs(problem) && take_schedule("neighbours"))
    return launch_rope<Backend, T, true>(exec, {"rope", "neighbours"}, problem);
  launch_rope<Backend, T, false>(exec, {"rope", "partners"}, problem);
}

}  // namespace quern::detail
