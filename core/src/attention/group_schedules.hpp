// The schedules for few queries and for pages: in one launch, or split and merged.
#pragma once

#include <cstddef>

#include <quern/detail/execution.hpp>

#include "core/kernels/group_attention.hpp"
#include "core/src/attention/choice.hpp"
#include "core/src/attention/split.hpp"
#include "core/src/dispatch.hpp"
#include "core/src/launch.hpp"

namespace quern::detail {

/// Calls `visit.operator()<Tile>()` with the tile for the problem's groups.
template <class Tiles, class Visit>
void with_group_tile(const AttentionProblem& problem, const Visit& visit) {
  const auto holds = [&](AttentionTile tile) {
    return problem.group_rows() <= tile.queries &&
           (problem.widest_dim() <= tile.dim || tile.sliced);
  };
  static_assert(Tiles::group_tiles.back().sliced);
  with_first_fit(Tiles::group_tiles, holds, [&]<std::size_t Entry>() {
    visit.template operator()<Tiles::group_tiles[Entry]>();
  });
}

/// `workspace` has the room that `split` asks for.
template <class Backend, class T, class Space>
void launch_groups(const Space& exec, const Label& label, const AttentionProblem& problem,
                   const KeySplit& split, void* workspace) {
  using Real = RealOf<T>;
  const KeySplit::Arrays arrays = split.in(workspace);
  const PartialResults<Real> partial{split.shares(), static_cast<Real*>(arrays.outs),
                                     static_cast<Real*>(arrays.maxima),
                                     static_cast<Real*>(arrays.sums), arrays.ranges};
  with_group_tile<typename Backend::template Tuning<T>::Attention>(
      problem, [&]<AttentionTile Tile>() {
        launch<Backend>(exec, label, GroupAttention<Backend, T, Tile>(problem, partial));
      });
  if (split.shares() > 0) split.merge(executor_of(exec), label, problem, workspace);
}

}  // namespace quern::detail
