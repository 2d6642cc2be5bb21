// From a planned schedule of Hopper's matmul to its kernel.
#pragma once

#include "backends/cuda/hopper/matmul/kernel.hpp"
#include "backends/cuda/hopper/tier.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {
namespace hopper {

template <class T, WarpgroupShape Shape>
void launch_shape(const Kokkos::Cuda& exec, const Label& label, const MatmulProblem& problem) {
  const auto launch_orders = [&]<Contiguous AOrder, Contiguous BOrder>() {
    using Kernel = WarpgroupMatmul<T, Shape.rows, Shape.cols, Shape.resident_teams, AOrder, BOrder>;
    launch<cuda::Backend>(exec, label, Kernel(problem, cuda::Backend::processors(exec)));
  };
  if constexpr (sizeof(T) == 4) {
    launch_orders.template operator()<Contiguous::depth, Contiguous::depth>();
  } else {
    with_order<cuda::Backend>(problem.a, [&]<Contiguous AOrder>() {
      with_order<cuda::Backend>(problem.b, [&]<Contiguous BOrder>() {
        launch_orders.template operator()<AOrder, BOrder>();
      });
    });
  }
}

}  // namespace hopper

template <class T>
void TierOf<cuda::Backend>::enqueue(const Kokkos::Cuda& exec, const Label& label,
                                    std::string_view schedule, const MatmulProblem& problem) {
  const CurrentDevice current(device_of(exec));
  with_first_fit(
      hopper::warpgroup_schedules, [&](std::string_view name) { return name == schedule; },
      [&]<std::size_t Entry>() {
        hopper::launch_shape<T, hopper::warpgroup_shapes[Entry]>(exec, label, problem);
      });
}

}  // namespace quern::detail
