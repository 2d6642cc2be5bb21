// The schedules for few queries and for pages: in one launch, or split and merged.
#pragma once

#include <cstddef>

#include <quern/detail/execution.hpp>

#include "core/ops/attention/choice.hpp"
#include "core/ops/attention/kernels/grouped.hpp"
#include "core/ops/attention/split.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {

/// Calls `visit.operator()<Tile, General>()` with the kernel for the problem's groups.
template <class Backend, class T, class Space, class Visit>
void with_group_kernel(const Space& exec, const AttentionProblem& problem, const Visit& visit) {
  using Tiles = typename Backend::template Tuning<T>::Attention;
  const auto tile_in = [&](const auto& table) {
    return tile_for(table, problem, Backend::largest_scratch(exec), problem.group_rows());
  };
  if constexpr (requires { Tiles::group_tiles; }) {
    if (const AttentionTile* tile = tile_in(Tiles::group_tiles);
        tile != nullptr &&
        !needs_general_groups(problem, keys_between_carries<Backend, T>(*tile))) {
      return with_entry(Tiles::group_tiles, tile, [&]<std::size_t Entry>() {
        visit.template operator()<Tiles::group_tiles[Entry], false>();
      });
    }
  }
  static_assert(Tiles::general_group_tiles.back().sliced);
  with_entry(Tiles::general_group_tiles, tile_in(Tiles::general_group_tiles),
             [&]<std::size_t Entry>() {
               visit.template operator()<Tiles::general_group_tiles[Entry], true>();
             });
}

/// `workspace` has the room that `split` asks for.
template <class Backend, class T, class Space>
void launch_groups(const Space& exec, const Label& label, const AttentionProblem& problem,
                   const KeySplit& split, void* workspace) {
  using Real = RealOf<T>;
  const KeySplit::Arrays arrays = split.in(workspace);
  const PartialResults<Real> partial{split.sharing(), static_cast<Real*>(arrays.outs),
                                     static_cast<Real*>(arrays.maxima),
                                     static_cast<Real*>(arrays.sums), arrays.ranges};
  with_group_kernel<Backend, T>(exec, problem, [&]<AttentionTile Tile, bool General>() {
    launch<Backend>(exec, label, GroupAttention<Backend, T, Tile, General>(problem, partial));
    if (!partial.sharing.is_split()) return;
    split.merge(executor_of(exec), label, problem, workspace);
  });
}

}  // namespace quern::detail
