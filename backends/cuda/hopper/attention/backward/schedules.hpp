// The tiles of Hopper's backward pass, by the head dimension.
#pragma once

#include <array>

#include "backends/cuda/hopper/attention/backward/kernel.hpp"
#include "backends/cuda/hopper/tier.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {
namespace hopper {

constexpr AttentionTile gradient_tile(int consumers, int step, int dim) {
  return {.queries = consumers * warpgroup_rows,
          .keys = step,
          .dim = dim,
          .resident_teams = 2 / consumers,
          .atom = AtomKind::tf32};
}

/// Keys have two gradients in their registers, and so less room for a step, as has a general
/// kernel. Small heads leave scratch for two teams, one of which works while the other starts or
/// ends.
template <Side Own, bool General>
inline constexpr std::array gradient_tiles{
    gradient_tile(1, Own == query_side && !General ? 128 : 64, 64),
    gradient_tile(2, (Own == query_side ? 128 : 64) / (General ? 2 : 1), 128)};

template <class T, Side Own, bool General>
void launch_side(const Kokkos::Cuda& exec, const AttentionBackwardProblem& problem,
                 const QueryStatistics<float>* statistics) {
  if (!problem.has_work_for(Own)) return;
  const auto holds = [&](AttentionTile tile) { return problem.forward.widest_dim() <= tile.dim; };
  with_first_fit(gradient_tiles<Own, General>, holds, [&]<std::size_t Entry>() {
    using Kernel = WarpgroupGradients<T, gradient_tiles<Own, General>[Entry], Own, General>;
    launch<cuda::Backend>(exec, {problem.operation, "warpgroups"}, Kernel(problem, statistics));
  });
}

template <class T, bool General>
void launch_sides(const Kokkos::Cuda& exec, const AttentionBackwardProblem& problem,
                  const QueryStatistics<float>* statistics) {
  launch_side<T, query_side, General>(exec, problem, statistics);
  launch_side<T, key_side, General>(exec, problem, statistics);
}

}  // namespace hopper

template <class T>
void TierOf<cuda::Backend>::enqueue(const Kokkos::Cuda& exec,
                                    const AttentionBackwardProblem& problem,
                                    const QueryStatistics<float>* statistics) {
  const CurrentDevice current(device_of(exec));
  if (problem.forward.is_general()) return hopper::launch_sides<T, true>(exec, problem, statistics);
  hopper::launch_sides<T, false>(exec, problem, statistics);
}

}  // namespace quern::detail
