// Compiled once for each QUERN_TYPE.
#include "backends/cuda/hopper/matmul/kernel.hpp"
#include "backends/cuda/hopper/tier.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {
namespace {

template <class T, hopper::WarpgroupShape Shape>
void launch_shape(const Kokkos::Cuda& exec, const Label& label, const MatmulProblem& problem) {
  const auto launch_orders = [&]<Contiguous AOrder, Contiguous BOrder>() {
    using Kernel = hopper::WarpgroupMatmul<T, Shape.rows, Shape.cols, Shape.resident_teams, AOrder, BOrder>;
    launch<cuda::Backend>(exec, label, Kernel(problem, cuda::Backend::processors(exec)));
  };
  if constexpr (sizeof(T) == 4) {
    launch_orders.template operator()<Contiguous::depth, Contiguous::depth>();
  } else {
    with_order<cuda::Backend>(problem.a, [&]<Contiguous AOrder>() {
      with_order<cuda::Backend>(problem.b, [&]<Contiguous BOrder>() { launch_orders.template operator()<AOrder, BOrder>(); });
    });
  }
}

}  // namespace

template <class T>
void TierOf<cuda::Backend>::enqueue(const Kokkos::Cuda& exec, const Label& label, std::string_view schedule,
                                    const MatmulProblem& problem) {
  const CurrentDevice current(device_of(exec));
  with_first_fit(
      hopper::warpgroup_schedules, [&](std::string_view name) { return name == schedule; },
      [&]<std::size_t Entry>() { launch_shape<T, hopper::warpgroup_shapes[Entry]>(exec, label, problem); });
}

template void TierOf<cuda::Backend>::enqueue<QUERN_TYPE>(const Kokkos::Cuda&, const Label&, std::string_view, const MatmulProblem&);

}  // namespace quern::detail
