// The tiles of Hopper's attention, and the choice among them.
#pragma once

#include <array>

#include "backends/cuda/hopper/attention/kernel.hpp"
#include "backends/cuda/hopper/tier.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {
namespace hopper {

inline constexpr std::array attention_tiles{
    WarpgroupTile{.queries = 128, .keys = 128, .dim = 64, .stages = 4},
    WarpgroupTile{.queries = 128, .keys = 128, .dim = 96},
    WarpgroupTile{.queries = 128, .keys = 128, .dim = 128},
    WarpgroupTile{.queries = 128, .keys = 96, .dim = 192, .stages = 2, .query_stages = 1},
    WarpgroupTile{.queries = 128, .keys = 64, .dim = 256, .stages = 2, .query_stages = 1}};
/// Small heads spend more on the softmax than on the products, so a third consumer helps, if the
/// queries are so many that little of its blocks is empty.
inline constexpr std::array long_attention_tiles{
    WarpgroupTile{.queries = 192, .keys = 128, .dim = 64, .stages = 4}};
inline constexpr Index long_queries = 1536;
inline constexpr std::array general_attention_tiles{WarpgroupTile{.queries = 128,
                                                                  .keys = 128,
                                                                  .dim = 64,
                                                                  .stages = 3,
                                                                  .query_stages = 2,
                                                                  .prefetches_bias = true},
                                                    WarpgroupTile{.queries = 128,
                                                                  .keys = 128,
                                                                  .dim = 128,
                                                                  .stages = 2,
                                                                  .query_stages = 1,
                                                                  .prefetches_bias = true},
                                                    attention_tiles.back()};

template <class T, const auto& Table, bool General, bool Carries = true>
void launch_tiles(const Kokkos::Cuda& exec, const Label& label, const AttentionProblem& problem) {
  const auto holds = [&](const WarpgroupTile& tile) { return problem.widest_dim() <= tile.dim; };
  with_first_fit(Table, holds, [&]<std::size_t Entry>() {
    using Kernel = WarpgroupAttention<T, Table[Entry], General, Carries>;
    launch<cuda::Backend>(exec, label, Kernel(problem, cuda::Backend::processors(exec)));
  });
}

}  // namespace hopper

template <class T>
void TierOf<cuda::Backend>::enqueue(const Kokkos::Cuda& exec, const Label& label,
                                    const AttentionProblem& problem) {
  using namespace hopper;
  const CurrentDevice current(device_of(exec));
  if (problem.is_general())
    return launch_tiles<T, general_attention_tiles, true>(exec, label, problem);
  // Even a carry that never runs costs the small heads' kernels a tenth of their speed.
  if (problem.k.first.rows > keys_between_carries<cuda::Backend, T>({})) {
    return launch_tiles<T, attention_tiles, false>(exec, label, problem);
  }
  if (problem.widest_dim() <= long_attention_tiles.back().dim &&
      problem.mean_queries() >= long_queries) {
    return launch_tiles<T, long_attention_tiles, false, false>(exec, label, problem);
  }
  launch_tiles<T, attention_tiles, false, false>(exec, label, problem);
}

}  // namespace quern::detail
