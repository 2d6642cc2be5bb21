#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include <quern/detail/execution.hpp>

#include "core/ops/attention/group_schedules.hpp"
#include "core/ops/attention/kernels/offset_check.hpp"
#include "core/ops/attention/kernels/tiled.hpp"
#include "core/ops/attention/offsets.hpp"
#include "core/ops/attention/slabs.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"
#include "core/runtime/tier.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {

/// Returns false, and does nothing, if no tile of the table holds the head dimensions.
template <class Backend, class T, const auto& Table, AttentionForm Form, class Space>
bool launch_tiles(const Space& exec, const Label& label, const AttentionProblem& problem) {
  const AttentionTile* tile = tile_for(Table, problem, Backend::largest_scratch(exec));
  if (tile == nullptr) return false;
  with_entry(Table, tile, [&]<std::size_t Entry>() {
    launch<Backend>(exec, label, TiledAttention<Backend, T, Table[Entry], Form>(problem));
  });
  return true;
}

/// Likewise. Even a carry that never runs costs so short a kernel a miss in its instruction cache.
template <class Backend, class T, const auto& Table, bool General, class Space>
bool launch_short_tiles(const Space& exec, const Label& label, const AttentionProblem& problem) {
  constexpr AttentionForm carrying{.is_general = General, .splits = false};
  constexpr AttentionForm brief{.is_general = General, .carries = false, .splits = false};
  return problem.k.first.rows > keys_between_carries<Backend, T>(Table.back())
             ? launch_tiles<Backend, T, Table, carrying>(exec, label, problem)
             : launch_tiles<Backend, T, Table, brief>(exec, label, problem);
}

/// Likewise, if no kernel holds the small problem but those that hold every problem.
template <class Backend, class T, class Space>
bool launch_small(const Space& exec, const AttentionChoice& choice,
                  const AttentionProblem& problem) {
  using Tiles = typename Backend::template Tuning<T>::Attention;
  const Label& label = choice.label;
  const bool is_short = choice.schedule == AttentionSchedule::short_tiles;
  if (problem.is_general()) {
    if constexpr (requires { Tiles::biased_short_tiles; }) {
      if (is_short)
        return launch_short_tiles<Backend, T, Tiles::biased_short_tiles, true>(exec, label,
                                                                               problem);
    }
    if constexpr (requires { Tiles::biased_tiles; }) {
      constexpr AttentionForm brief{.is_general = true, .carries = false, .splits = false};
      if (problem.key_parts == 1 &&
          problem.k.first.rows <= keys_between_carries<Backend, T>(Tiles::biased_tiles.back()))
        return launch_tiles<Backend, T, Tiles::biased_tiles, brief>(exec, label, problem);
    }
    return false;
  }
  if (is_short)
    return launch_short_tiles<Backend, T, Tiles::short_tiles, false>(exec, label, problem);
  if constexpr (requires { Tiles::tf32_tiles; }) {
    if (problem.precision == Precision::tf32 &&
        launch_tiles<Backend, T, Tiles::tf32_tiles, AttentionForm{}>(exec, label, problem)) {
      return true;
    }
  }
  return launch_tiles<Backend, T, Tiles::tiles, AttentionForm{}>(exec, label, problem);
}

template <class Backend, class T, class Space>
void launch_attention(const Space& exec, const AttentionChoice& choice,
                      const AttentionProblem& problem) {
  using Tiles = typename Backend::template Tuning<T>::Attention;
  const Label& label = choice.label;
  if constexpr (HasAttentionTier<Backend, T>) {
    if (choice.schedule == AttentionSchedule::tier)
      return TierOf<Backend>::template enqueue<T>(exec, label, problem);
  }
  if (problem.is_small() && launch_small<Backend, T>(exec, choice, problem)) return;
  static_assert(Tiles::general_short_tiles.back().sliced && Tiles::general_tiles.back().sliced);
  constexpr AttentionForm any{.is_general = true, .is_huge = true};
  if (choice.schedule == AttentionSchedule::short_tiles) {
    launch_tiles<Backend, T, Tiles::general_short_tiles, any>(exec, label, problem);
  } else {
    launch_tiles<Backend, T, Tiles::general_tiles, any>(exec, label, problem);
  }
}

template <class Backend, class T, class Space>
void launch_slabs(const Space& exec, const AttentionProblem& whole) {
  using Tiles = typename Backend::template Tuning<T>::Attention;
  const auto offer_for = [&](const AttentionProblem& problem) {
    const AttentionTile* const long_tile =
        tile_for(Tiles::general_tiles, problem, Backend::largest_scratch(exec));
    AttentionOffer offer{.gains_from_packs = !Backend::staging_transposes,
                         .short_tile = Tiles::short_tiles.back(),
                         .long_tile = *long_tile,
                         .processors = Backend::processors(exec),
                         .group_tile = {}};
    with_group_kernel<Backend, T>(exec, problem, [&]<AttentionTile Tile, bool General>() {
      offer.group_tile = Tile;
      offer.carry_period = keys_between_carries<Backend, T>(Tile);
    });
    if constexpr (HasAttentionTier<Backend, T>) {
      if (TierOf<Backend>::runs_on(exec)) offer.plan_tier = TierOf<Backend>::plan_attention;
    }
    return offer;
  };
  const auto run = [&](std::span<const AttentionPlan> plans) {
    Index bytes = 0;
    for (const AttentionPlan& plan : plans) bytes = max(bytes, plan.bytes);
    std::optional<Workspace> held;
    void* const workspace =
        bytes == 0 ? nullptr : held.emplace(Backend::allocator_of(exec), bytes).data();
    for (const AttentionPlan& plan : plans) {
      const AttentionProblem problem = plan.copy_in(executor_of(exec), workspace);
      if (plan.choice.schedule == AttentionSchedule::groups) {
        launch_groups<Backend, T>(exec, plan.choice.label, problem, plan.split, workspace);
      } else if (plan.choice.sharing.is_split()) {
        launch_attention<Backend, T>(exec, plan.choice, plan.split.in_parts(problem, workspace));
        plan.split.merge(executor_of(exec), plan.choice.label, problem, workspace);
      } else {
        launch_attention<Backend, T>(exec, plan.choice, problem);
      }
      plan.copy_out(executor_of(exec), workspace);
    }
  };
  const AttentionPlan plan(whole, offer_for(whole));
  if (plan.bytes <= workspace_limit()) return run({&plan, 1});
  run(slabs_of(plan, offer_for));
}

template <class Backend, class T, class Space>
void schedule(const Space& exec, const AttentionProblem& problem) {
  const auto attend = [&] { launch_slabs<Backend, T>(exec, problem); };
  if constexpr (Backend::runs_on_host) {
    attend_on_host(
        problem, [&] { Backend::await_queue(exec); }, attend);
  } else {
    if (problem.sequences > 0) attend();
    if (!problem.q_offsets) return;
    launch<Backend>(exec, {problem.operation(), "offsets"},
                    OffsetCheck<Backend, T, Backend::template Tuning<T>::merge.threads>(
                        problem, Backend::processors(exec)));
  }
}

}  // namespace quern::detail
