#include <array>

#include "backends/cuda/hopper/attention/kernel.hpp"
#include "backends/cuda/hopper/tier.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail::hopper {
namespace {

// An entry is {queries, keys, dim, stages, query stages, has inlets}.
constexpr std::array lean_tiles{WarpgroupTile{128, 128, 64, 4}, WarpgroupTile{128, 128, 96},
                                WarpgroupTile{128, 128, 128}, WarpgroupTile{128, 96, 192, 2, 1},
                                WarpgroupTile{128, 64, 256, 2, 1}};
/// Small heads spend more on the softmax than on the products, so a third consumer helps, if the
/// queries are so many that little of its blocks is empty.
constexpr std::array long_tiles{WarpgroupTile{192, 128, 64, 4}};
constexpr Index long_queries = 1536;
constexpr std::array general_tiles{WarpgroupTile{128, 128, 64, 3, 2, true},
                                   WarpgroupTile{128, 128, 128, 2, 1, true}, lean_tiles.back()};

template <class T, const auto& Table, bool General>
void launch_tiles(const Kokkos::Cuda& exec, const Label& label, const AttentionProblem& problem) {
  const auto holds = [&](const WarpgroupTile& tile) { return problem.widest_dim() <= tile.dim; };
  with_first_fit(Table, holds, [&]<std::size_t Entry>() {
    using Kernel = WarpgroupAttention<T, Table[Entry], General>;
    launch<cuda::Backend>(exec, label, Kernel(problem, cuda::Backend::processors(exec)));
  });
}

template <class T>
void launch_type(const Kokkos::Cuda& exec, const Label& label, const AttentionProblem& problem) {
  if (problem.has_rare_options()) return launch_tiles<T, general_tiles, true>(exec, label, problem);
  if (problem.widest_dim() <= long_tiles.back().dim && problem.mean_queries() >= long_queries) {
    return launch_tiles<T, long_tiles, false>(exec, label, problem);
  }
  launch_tiles<T, lean_tiles, false>(exec, label, problem);
}

}  // namespace

void Warpgroups::enqueue(const Kokkos::Cuda& exec, const Label& label,
                         const AttentionProblem& problem) {
  const CurrentDevice current(device_of(exec));
  if (problem.type == ElementType::float16) return launch_type<float16>(exec, label, problem);
  launch_type<bfloat16>(exec, label, problem);
}

}  // namespace quern::detail::hopper
