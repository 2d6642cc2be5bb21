#pragma once

#include "core/ops/softmax/formula.hpp"
#include "core/patterns/rows/schedules.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
void schedule(const Space& exec, const SoftmaxProblem& rows) {
  using Tiles = typename Backend::template Tuning<T>::Softmax;
  schedule_rows<Tiles>(RowLauncher<Backend, T, SoftmaxFormula, Space>{exec, rows});
}

}  // namespace quern::detail
