#include "backends/cuda/hopper/matmul/kernel.hpp"
#include "backends/cuda/hopper/matmul/waves.hpp"
#include "backends/cuda/hopper/tier.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail::hopper {
namespace {

template <class T, WarpgroupShape Shape, Contiguous AOrder, Contiguous BOrder>
void launch_kernel(const Kokkos::Cuda& exec, const Label& label, const MatmulProblem& problem) {
  using Kernel = WarpgroupMatmul<T, Shape.rows, Shape.cols, Shape.resident_teams, AOrder, BOrder>;
  launch<cuda::Backend>(exec, label, Kernel(problem, cuda::Backend::processors(exec)));
}

template <WarpgroupShape Shape>
void launch_shape(const Kokkos::Cuda& exec, const Label& label, const MatmulProblem& problem) {
  if (problem.type == ElementType::float32) {
    return launch_kernel<float, Shape, Contiguous::depth, Contiguous::depth>(exec, label, problem);
  }
  with_order<cuda::Backend>(problem.a, [&]<Contiguous AOrder>() {
    with_order<cuda::Backend>(problem.b, [&]<Contiguous BOrder>() {
      if (problem.type == ElementType::float16) {
        return launch_kernel<float16, Shape, AOrder, BOrder>(exec, label, problem);
      }
      launch_kernel<bfloat16, Shape, AOrder, BOrder>(exec, label, problem);
    });
  });
}

}  // namespace

void Warpgroups::enqueue(const Kokkos::Cuda& exec, const Label& label, MatmulSchedule schedule,
                         const MatmulProblem& problem) {
  const CurrentDevice current(device_of(exec));
  const auto is_chosen = [&](const WarpgroupShape& shape) { return shape.schedule == schedule; };
  with_first_fit(warpgroup_shapes, is_chosen, [&]<std::size_t Entry>() {
    launch_shape<warpgroup_shapes[Entry]>(exec, label, problem);
  });
}

}  // namespace quern::detail::hopper
