#pragma once

#include "core/kernels/softmax_formula.hpp"
#include "core/src/row_schedules.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
void schedule(const Space& exec, const SoftmaxProblem& rows) {
  using Tiles = typename Backend::template Tuning<T>::Softmax;
  schedule_rows<Tiles>(RowLauncher<Backend, T, SoftmaxFormula, Space>{exec, rows});
}

}  // namespace quern::detail
