#pragma once

#include "core/ops/merge/kernels/merge.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
void schedule(const Space& exec, const MergeProblem& problem) {
  constexpr LineTile tile = Backend::template Tuning<T>::merge;
  const auto merge = [&]<class Partial>(Partial /*tag*/) {
    const int processors = Backend::processors(exec);
    const Merge<Backend, T, Partial, tile, false> shorter(problem, processors);
    if (shorter.has_few_parts()) return launch<Backend>(exec, problem.label, shorter);
    launch<Backend>(exec, problem.label, Merge<Backend, T, Partial, tile>(problem, processors));
  };
  if (problem.partial_type == problem.type) return merge(T{});
  merge(RealOf<T>{});
}

}  // namespace quern::detail
