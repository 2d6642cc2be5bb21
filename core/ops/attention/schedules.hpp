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

template <class Backend, class T>
concept HasAttentionTier = TierOf<Backend>::template attends<T>;

/// Returns false, and does nothing, if no tile of the table holds the head dimensions.
template <class Backend, class T, const auto& Table, bool General, bool Carries = true, class Space>
bool launch_tiles(const Space& exec, const Label& label, const AttentionProblem& problem) {
  const AttentionTile* tile = tile_for(Table, problem, Backend::largest_scratch(exec));
  if (tile == nullptr) return false;
  with_entry(Table, tile, [&]<std::size_t Entry>() {
    launch<Backend>(exec, label,
                    TiledAttention<Backend, T, Table[Entry], General, Carries>(problem));
  });
  return true;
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
  const bool is_general = !problem.is_small() || problem.is_general();
  if (choice.schedule == AttentionSchedule::short_tiles) {
    static_assert(Tiles::general_short_tiles.back().sliced);
    // Even a carry that never runs costs so short a kernel a miss in its instruction cache.
    constexpr auto& table = Tiles::short_tiles;
    const bool carries = problem.k.first.rows > keys_between_carries<Backend, T>(table.back());
    if (!is_general &&
        (carries ? launch_tiles<Backend, T, table, false, true>(exec, label, problem)
                 : launch_tiles<Backend, T, table, false, false>(exec, label, problem))) {
      return;
    }
    launch_tiles<Backend, T, Tiles::general_short_tiles, true>(exec, label, problem);
    return;
  }
  if (!is_general) {
    if constexpr (requires { Tiles::tf32_tiles; }) {
      if (problem.precision == Precision::tf32 &&
          launch_tiles<Backend, T, Tiles::tf32_tiles, false>(exec, label, problem)) {
        return;
      }
    }
    if (launch_tiles<Backend, T, Tiles::tiles, false>(exec, label, problem)) return;
  }
  static_assert(Tiles::general_tiles.back().sliced);
  launch_tiles<Backend, T, Tiles::general_tiles, true>(exec, label, problem);
}

template <class Backend, class T, class Space>
void launch_slabs(const Space& exec, const AttentionProblem& whole) {
  using Tiles = typename Backend::template Tuning<T>::Attention;
  const auto offer_for = [&](const AttentionProblem& problem) {
    AttentionOffer offer{.gains_from_packs = !Backend::staging_transposes,
                         .short_tile = Tiles::short_tiles.back(),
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
    const Index bytes = std::ranges::max_element(plans, {}, &AttentionPlan::bytes)->bytes;
    std::optional<Workspace> held;
    void* const workspace =
        bytes == 0 ? nullptr : held.emplace(Backend::allocator_of(exec), bytes).data();
    for (const AttentionPlan& plan : plans) {
      const AttentionProblem problem = plan.copy_in(executor_of(exec), workspace);
      if (plan.choice.schedule == AttentionSchedule::groups) {
        launch_groups<Backend, T>(exec, plan.choice.label, problem, plan.split, workspace);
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
