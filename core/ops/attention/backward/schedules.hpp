#pragma once

#include <optional>

#include "core/ops/attention/backward/kernels/tiled.hpp"
#include "core/ops/attention/backward/kernels/whole.hpp"
#include "core/ops/attention/backward/offsets.hpp"
#include "core/ops/attention/kernels/offset_check.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {

template <class Backend, class T, int Order, class Space>
void launch_gradients(const Space& exec, const AttentionBackwardProblem& problem) {
  using Tiles = typename Backend::template Tuning<T>::template AttentionGradients<Order>;
  const auto holds = [&](AttentionTile tile) { return problem.forward.widest_dim() <= tile.dim; };
  bool is_done = false;
  with_first_fit(Tiles::whole, holds, [&]<std::size_t Entry>() {
    const WholeGradients<Backend, T, Tiles::whole[Entry], Order> kernel(problem);
    is_done = kernel.holds_problem() &&
              kernel.shape().scratch_bytes <= Backend::most_scratch(exec) && take_schedule("whole");
    if (is_done) launch<Backend>(exec, {problem.operation, "whole"}, kernel);
  });
  if (is_done) return;

  using Statistics = QueryStatistics<RealOf<T>>;
  std::optional<Workspace> workspace;
  if (problem.sides[key_side].is_wanted())
    workspace.emplace(Backend::allocator_of(exec),
                      problem.all_queries() * Index{sizeof(Statistics)});
  auto* const statistics = workspace ? static_cast<Statistics*>(workspace->data()) : nullptr;
  static_assert(Tiles::tiles.back().sliced);
  with_first_fit(Tiles::tiles, holds, [&]<std::size_t Entry>() {
    constexpr AttentionTile tile = Tiles::tiles[Entry];
    const Label label{problem.operation, "tiles"};
    launch<Backend>(exec, label,
                    TiledGradients<Backend, T, tile, Order, query_side>(problem, statistics));
    if (workspace)
      launch<Backend>(exec, label,
                      TiledGradients<Backend, T, tile, Order, key_side>(problem, statistics));
  });
}

template <class Backend, class T, class Space>
void launch_gradients(const Space& exec, const AttentionBackwardProblem& problem) {
  if constexpr (sizeof(T) > 2) {
    if (problem.order == 2) return launch_gradients<Backend, T, 2>(exec, problem);
  }
  launch_gradients<Backend, T, 1>(exec, problem);
}

template <class Backend, class T, class Space>
void schedule(const Space& exec, const AttentionBackwardProblem& problem) {
  const auto differentiate = [&] { launch_gradients<Backend, T>(exec, problem); };
  if constexpr (Backend::runs_on_host) {
    attend_on_host(
        problem, [&] { Backend::await_queue(exec); }, differentiate);
  } else {
    if (problem.forward.sequences > 0) differentiate();
    if (!problem.forward.q_offsets) return;
    problem.for_each_as_output([&](const AttentionProblem& gradient) {
      constexpr int threads = Backend::template Tuning<T>::merge.threads;
      const Label label{problem.operation, "offsets"};
      const int processors = Backend::processors(exec);
      if (gradient.type == problem.type)
        return launch<Backend>(exec, label, OffsetCheck<Backend, T, threads>(gradient, processors));
      launch<Backend>(exec, label, OffsetCheck<Backend, RealOf<T>, threads>(gradient, processors));
    });
  }
}

}  // namespace quern::detail
