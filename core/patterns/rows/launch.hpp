// Launches a row kernel, and if its problem sums across rows, what that takes.
#pragma once

#include <cmath>
#include <string_view>
#include <type_traits>

#include "core/patterns/rows/kernels/totals.hpp"
#include "core/runtime/launch.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {

/// `make(problem)` gives the kernel. If it lies `across` the rows, so do the partial totals.
template <class Backend, class T, class Space, class Problem, class Make>
void launch_rows(const Space& exec, std::string_view schedule, const Problem& rows,
                 const Make& make, [[maybe_unused]] bool across = false) {
  const Label label{rows.operation, schedule};
  const auto kernel = make(rows);
  if constexpr (Problem::totals == 0) {
    launch<Backend>(exec, label, kernel);
  } else {
    using Kernel = std::remove_const_t<decltype(kernel)>;
    const Index at_once = Index{Backend::processors(exec)} *
                          (Kernel::resident_teams * Kernel::threads / shape_of(kernel).threads);
    if (!rows.sums_across()) {
      const Index teams = HoldsTotals<Kernel> ? min(kernel.teams(), at_once) : kernel.teams();
      const PartialTotals none{.workers = teams};
      return launch<Backend>(exec, label, InRounds<Kernel, RealOf<T>>(kernel, none));
    }
    const Index length = rows.along.extent;
    const Index together = kernel.rows_of_team();
    const Index block = Problem::totals * together * length;
    const Index block_bytes = max(block, 1) * Index{sizeof(RealOf<T>)};

    // A block that takes no more rounds than there are blocks does not drift.
    const Index wanted =
        max(at_once, static_cast<Index>(std::sqrt(static_cast<double>(kernel.teams()))));
    const Index workers = max(min(min(wanted, kernel.teams()), workspace_limit() / block_bytes), 1);
    const Workspace workspace = workspace_of<Backend>(exec, workers * block_bytes);

    Problem summed = rows;
    summed.partial = {.data = workspace.data(),
                      .workers = workers,
                      .rows = together,
                      .worker_stride = block,
                      .total_stride = together * length,
                      .row_stride = across ? 1 : length,
                      .position_stride = across ? together : 1};
    launch<Backend>(exec, label, InRounds<Kernel, RealOf<T>>(make(summed), summed.partial));
    constexpr int threads = Backend::template Tuning<T>::merge.threads;
    launch<Backend>(exec, {rows.operation, "totals"},
                    AddUpTotals<Backend, T, Problem::totals, threads>(summed));
  }
}

}  // namespace quern::detail
