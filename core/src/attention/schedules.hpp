#pragma once

#include <array>
#include <optional>

#include <quern/detail/execution.hpp>

#include "core/kernels/attention.hpp"
#include "core/src/attention/choice.hpp"
#include "core/src/attention/group_schedules.hpp"
#include "core/src/dispatch.hpp"
#include "core/src/launch.hpp"
#include "core/src/warpgroups.hpp"
#include "core/src/workspace.hpp"

namespace quern::detail {

/// Returns false, and does nothing, if no tile of the table holds the head dimensions.
template <class Backend, class T, const auto& Table, bool General, class Space>
bool launch_tiles(const Space& exec, const Label& label, const AttentionProblem& problem) {
  const AttentionTile* tile = tile_for(Table, problem, Backend::largest_scratch(exec));
  if (tile == nullptr) return false;
  with_entry(Table, tile, [&]<std::size_t Entry>() {
    launch<Backend>(exec, label, TiledAttention<Backend, T, Table[Entry], General>(problem));
  });
  return true;
}

template <class Backend, class T, class Space>
void launch_attention(const Space& exec, const AttentionChoice& choice,
                      const AttentionProblem& problem) {
  using Tiles = typename Backend::template Tuning<T>::Attention;
  const Label& label = choice.label;
  if (choice.schedule == AttentionSchedule::warpgroups) {
    return WarpgroupsOf<Backend>::enqueue(exec, label, problem);
  }
  const bool is_lean = problem.is_small() && !problem.has_rare_options();
  if (choice.schedule == AttentionSchedule::short_tiles) {
    static_assert(Tiles::general_short_tiles.back().sliced);
    if (is_lean && launch_tiles<Backend, T, Tiles::short_tiles, false>(exec, label, problem))
      return;
    launch_tiles<Backend, T, Tiles::general_short_tiles, true>(exec, label, problem);
    return;
  }
  if (is_lean) {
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
void schedule(const Space& exec, AttentionProblem problem) {
  using Tiles = typename Backend::template Tuning<T>::Attention;
  constexpr int out = attention_output;
  AttentionOffer offer{.gains_from_packs = !Backend::staging_transposes,
                       .has_warpgroups = WarpgroupsOf<Backend>::run_on(exec),
                       .short_tile = Tiles::short_tiles.back(),
                       .processors = Backend::processors(exec),
                       .group_tile = {}};
  with_group_kernel<Tiles>(problem, Backend::largest_scratch(exec),
                           [&]<AttentionTile Tile, bool General>() { offer.group_tile = Tile; });
  const AttentionChoice choice = choose(problem, offer);

  Index bytes = 0;
  std::array<std::optional<Repacked>, 4> copies;
  for (int tensor = 0; tensor <= out; ++tensor) {
    if (choice.repacks[tensor]) copies[tensor].emplace(stack_of(problem, tensor), bytes);
  }
  const KeySplit split =
      choice.sharing.is_split() ? KeySplit(problem, choice.sharing, bytes) : KeySplit();
  const auto attend = [&](void* workspace) {
    if (choice.schedule != AttentionSchedule::groups) {
      return launch_attention<Backend, T>(exec, choice, problem);
    }
    launch_groups<Backend, T>(exec, choice.label, problem, split, workspace);
  };
  if (bytes == 0) return attend(nullptr);

  const auto workspace = workspace_of<Backend>(exec, bytes);
  const std::string_view operation = choice.label.operation;
  for (int tensor = 0; tensor <= out; ++tensor) {
    if (!copies[tensor]) continue;
    if (tensor != out) copies[tensor]->fill(executor_of(exec), operation, workspace.data());
    replace(problem, tensor, copies[tensor]->in(workspace.data()));
  }
  attend(workspace.data());
  if (copies[out]) copies[out]->write_back(executor_of(exec), operation, workspace.data());
}

}  // namespace quern::detail
