// From a planned schedule of Hopper's matmul to its kernel.
#pragma once

#include "backends/cuda/hopper/matmul/float_kernel.hpp"
#include "backends/cuda/hopper/matmul/kernel.hpp"
#include "backends/cuda/hopper/tier.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {
namespace hopper {

template <class T, WarpgroupShape Shape>
void launch_shape(const Kokkos::Cuda& exec, const Label& label, const MatmulProblem& problem,
                  int layers) {
  const auto run = [&]<class Kernel>() {
    launch<cuda::Backend>(exec, label, Kernel(problem, layers, cuda::Backend::processors(exec)));
  };
  with_order<cuda::Backend>(problem.a, [&]<Contiguous AOrder>() {
    with_order<cuda::Backend>(problem.b, [&]<Contiguous BOrder>() {
      constexpr bool is_float = sizeof(T) == 4;
      if constexpr (!Shape.splits_floats && (!is_float || takes_tf32(Shape))) {
        // TF32 takes only operands that lie along their depth.
        run.template operator()<WarpgroupMatmul<T, Shape.rows, Shape.cols, Shape.resident_teams,
                                                is_float ? Contiguous::depth : AOrder,
                                                is_float ? Contiguous::depth : BOrder>>();
      } else if constexpr (Shape.splits_floats && is_float) {
        run.template operator()<ThreeTermMatmul<Shape.rows, AOrder, BOrder>>();
      }
    });
  });
}

}  // namespace hopper

template <class T>
void TierOf<cuda::Backend>::enqueue(const Kokkos::Cuda& exec, const Label& label,
                                    const MatmulChoice& choice, const MatmulProblem& problem) {
  const CurrentDevice current(device_of(exec));
  with_first_fit(
      hopper::warpgroup_schedules,
      [&](std::string_view name) { return name == choice.tier_schedule; },
      [&]<std::size_t Entry>() {
        hopper::launch_shape<T, hopper::warpgroup_shapes[Entry]>(exec, label, problem,
                                                                 choice.layers);
      });
}

}  // namespace quern::detail
