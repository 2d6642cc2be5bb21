#pragma once

#include "core/ops/norm/formula.hpp"
#include "core/patterns/rows/schedules.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
void schedule(const Space& exec, const NormProblem& rows) {
  using Tiles = typename Backend::template Tuning<T>::Norm;
  schedule_rows<Tiles>(RowLauncher<Backend, T, NormFormula, Space>{exec, rows});
}

}  // namespace quern::detail
