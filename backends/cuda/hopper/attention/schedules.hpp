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
/// Small heads spend more on the softmax than on the products, so a third consumer helps.
inline constexpr std::array wide_attention_tiles{
    WarpgroupTile{.queries = 192, .keys = 128, .dim = 64, .stages = 4}};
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

inline constexpr std::array wide_general_attention_tiles{
    WarpgroupTile{.queries = 192, .keys = 64, .dim = 64, .stages = 6, .prefetches_bias = true}};

/// A wide block takes about 1.25 times as long as another. Under a band, or with lengths that only
/// the device knows, it has more waste than shows here, which takes long sequences to outweigh.
inline bool gains_from_wide_blocks(const AttentionProblem& problem, int processors) {
  if (problem.widest_dim() > wide_attention_tiles.back().dim) return false;
  const Index queries = problem.mean_queries();
  if (problem.q_offsets || min(problem.band.left, problem.band.right) < problem.k.first.rows)
    return queries >= 1536;
  const auto waves = [&](const WarpgroupTile& tile) {
    return divide_up(divide_up(queries, tile.queries) * problem.sequences * problem.heads,
                     processors);
  };
  return 5 * waves(wide_attention_tiles.back()) < 4 * waves(attention_tiles.front());
}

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
  // Even a carry that never runs costs the small heads' kernels a tenth of their speed.
  const bool carries =
      problem.k.first.rows > keys_between_carries<cuda::Backend, T>({}) || problem.key_parts > 1;
  const bool is_wide = !carries && gains_from_wide_blocks(problem, cuda::Backend::processors(exec));
  if (problem.is_general()) {
    // Its short tiles of keys would read terms that differ by query in too short runs.
    const bool is_by_key = problem.bias.first.row_stride == 0 && problem.mask.first.row_stride == 0;
    if (is_wide && is_by_key)
      return launch_tiles<T, wide_general_attention_tiles, true, false>(exec, label, problem);
    return launch_tiles<T, general_attention_tiles, true>(exec, label, problem);
  }
  if (carries) return launch_tiles<T, attention_tiles, false>(exec, label, problem);
  if (is_wide) return launch_tiles<T, wide_attention_tiles, false, false>(exec, label, problem);
  launch_tiles<T, attention_tiles, false, false>(exec, label, problem);
}

}  // namespace quern::detail
