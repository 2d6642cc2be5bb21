#include "backends/cuda/hopper/matmul.hpp"

#include "backends/cuda/hopper/warpgroups.hpp"
#include "core/src/dispatch.hpp"
#include "core/src/launch.hpp"

namespace quern::detail::hopper {
namespace {

template <class T, std::size_t Entry>
void launch_shape(const Kokkos::Cuda& exec, const Label& label, const MatmulProblem& problem) {
  using Backend = cuda::Backend;
  constexpr WarpgroupShape shape = warpgroup_shapes[Entry];
  constexpr int stages = (192 << 10) / ((shape.rows + shape.cols) * panel_cols * sizeof(T));
  with_order<Backend>(problem.a, [&]<Contiguous AOrder>() {
    with_order<Backend>(problem.b, [&]<Contiguous BOrder>() {
      using Kernel = WarpgroupMatmul<T, warpgroup_shapes[Entry].rows, warpgroup_shapes[Entry].cols,
                                     stages, AOrder, BOrder>;
      launch<Backend>(exec, label, Kernel(problem, Backend::processors(exec)));
    });
  });
}

}  // namespace

void Warpgroups::enqueue(const Kokkos::Cuda& exec, const Label& label, MatmulSchedule schedule,
                         const MatmulProblem& problem) {
  const auto is_chosen = [&](const WarpgroupShape& shape) { return shape.schedule == schedule; };
  with_first_fit(warpgroup_shapes, is_chosen, [&]<std::size_t Entry>() {
    if (problem.type == ElementType::float16)
      return launch_shape<float16, Entry>(exec, label, problem);
    launch_shape<bfloat16, Entry>(exec, label, problem);
  });
}

}  // namespace quern::detail::hopper
