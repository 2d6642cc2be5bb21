#pragma once

#include "core/ops/merge/kernels/merge.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
void schedule(const Space& exec, const MergeProblem& problem) {
  constexpr LineTile tile = Backend::template Tuning<T>::merge;
  const auto merge = [&]<class Partial>(Partial /*tag*/) {
    launch<Backend>(exec, problem.label,
                    Merge<Backend, T, Partial, tile>(problem, Backend::processors(exec)));
  };
  if (problem.partial_type == problem.type) return merge(T{});
  merge(RealOf<T>{});
}

}  // namespace quern::detail
