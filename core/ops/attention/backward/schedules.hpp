#pragma once

#include <optional>

#include "core/ops/attention/backward/kernels/tiled.hpp"
#include "core/ops/attention/backward/kernels/whole.hpp"
#include "core/ops/attention/backward/offsets.hpp"
#include "core/ops/attention/kernels/offset_check.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"
#include "core/runtime/tier.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
bool is_for_tier([[maybe_unused]] const Space& exec,
                 [[maybe_unused]] const AttentionBackwardProblem& problem) {
  if constexpr (HasAttentionTier<Backend, T>) {
    return TierOf<Backend>::runs_on(exec) && TierOf<Backend>::takes_gradients(problem);
  } else {
    return false;
  }
}

/// `Survey` is a kernel of the queries, which here finds only their statistics.
template <class Backend, class T, class Survey, class Space>
void launch_tier([[maybe_unused]] const Space& exec,
                 [[maybe_unused]] const AttentionBackwardProblem& problem,
                 [[maybe_unused]] QueryStatistics<RealOf<T>>* statistics) {
  if constexpr (HasAttentionTier<Backend, T>) {
    AttentionBackwardProblem survey = problem;
    survey.sides[query_side].of_vectors = survey.sides[query_side].of_bias = {};
    survey.of_scores = {};
    launch<Backend>(exec, {problem.operation, "statistics"}, Survey(survey, statistics));
    TierOf<Backend>::template enqueue<T>(exec, problem, statistics);
  }
}

/// Returns whether a team holds a whole sequence, and so whether it launched anything.
template <class Backend, class T, int Order, const auto& Table, class Space>
bool launch_whole(const Space& exec, const AttentionBackwardProblem& problem) {
  const AttentionProblem& forward = problem.forward;
  const auto holds = [&](AttentionTile tile) {
    return forward.widest_dim() <= tile.dim &&
           max(forward.q.first.rows, forward.k.first.rows) <= tile.queries;
  };
  bool is_done = false;
  with_first_fit(Table, holds, [&]<std::size_t Entry>() {
    const WholeGradients<Backend, T, Table[Entry], Order> kernel(problem);
    is_done = kernel.holds_problem() &&
              kernel.shape().scratch_bytes <= Backend::most_scratch(exec) && take_schedule("whole");
    if (is_done) launch<Backend>(exec, {problem.operation, "whole"}, kernel);
  });
  return is_done;
}

template <class Backend, class T, int Order, class Space>
void launch_gradients(const Space& exec, const AttentionBackwardProblem& problem) {
  using Tiles = typename Backend::template Tuning<T>::template AttentionGradients<Order>;
  const auto holds = [&](AttentionTile tile) {
    const Index bytes = Index{sizeof(T)} * 2 * Order * tile.dim * (tile.queries + 2 * tile.keys);
    return problem.forward.widest_dim() <= tile.dim && bytes < Backend::largest_scratch(exec);
  };
  if (launch_whole<Backend, T, Order, Tiles::whole>(exec, problem)) return;

  const bool takes_tier = is_for_tier<Backend, T>(exec, problem);
  using Statistics = QueryStatistics<RealOf<T>>;
  std::optional<Workspace> workspace;
  if (takes_tier || problem.sides[key_side].is_wanted())
    workspace.emplace(Backend::allocator_of(exec),
                      problem.all_queries() * Index{sizeof(Statistics)});
  auto* const statistics = workspace ? static_cast<Statistics*>(workspace->data()) : nullptr;
  static_assert(Tiles::tiles.back().sliced);
  with_first_fit(Tiles::tiles, holds, [&]<std::size_t Entry>() {
    using OfQueries = TiledGradients<Backend, T, Tiles::tiles[Entry], Order, query_side>;
    using OfKeys = TiledGradients<Backend, T, Tiles::tiles[Entry], Order, key_side>;
    if (takes_tier) return launch_tier<Backend, T, OfQueries>(exec, problem, statistics);
    launch<Backend>(exec, {problem.operation, "tiles"}, OfQueries(problem, statistics));
    if (workspace) launch<Backend>(exec, {problem.operation, "tiles"}, OfKeys(problem, statistics));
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
