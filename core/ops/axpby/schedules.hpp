#pragma once

#include "core/ops/axpby/problem.hpp"
#include "core/patterns/map/schedules.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
void schedule(const Space& exec, const AxpbyProblem& problem) {
  const Axpby<Backend, T> formula{static_cast<RealOf<T>>(problem.alpha),
                                  static_cast<RealOf<T>>(problem.beta)};
  schedule_elementwise<Backend, T>(exec, {"axpby"}, problem, formula);
}

}  // namespace quern::detail
