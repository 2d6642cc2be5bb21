// How the rows of a fold are dealt out to threads.
#pragma once

#include "core/patterns/rows/canonical.hpp"
#include "core/patterns/rows/kernels/folded.hpp"
#include "core/runtime/launch.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {

/// A row has as many members as it takes to read whole cache lines and to occupy the device, as far
/// as each then has a batch. If that leaves the teams too few, it has parts.
inline FoldPlan plan_fold(Index rows, Index length, Direction direction, int width, LineTile tile,
                          int subgroup, int processors) {
  const bool across = direction == Direction::across;
  constexpr int waves = 4;  // so that the last one's idle teams do not matter
  const Index wanted_teams = Index{waves} * processors * tile.resident_teams;
  const Index batches = divide_up(length, width * tile.packs);
  const Index to_occupy = divide_up(wanted_teams * tile.threads, rows);
  const PowerOfTwo members(min(max(to_occupy, across ? 1 : subgroup), batches),
                           across ? tile.threads / PowerOfTwo(rows, subgroup) : tile.threads);
  FoldPlan plan{direction, members, PowerOfTwo(tile.threads / members, tile.threads)};

  const Index turns = divide_up(batches, members.value());
  const Index fewest_turns = subgroup > 1 ? 4 : 1024;
  const Index parts = min(wanted_teams / divide_up(rows, plan.rows.value()), turns / fewest_turns);
  if (take_schedule(across ? "strided_split" : "split", parts > 1)) plan.parts = max(parts, 2);
  plan.part_length = divide_up(turns, plan.parts) * members.value() * width * tile.packs;
  return plan;
}

template <class Backend, class T, int Width, LineTile Tile, class Space, class Problem,
          class Formula>
void launch_fold(const Space& exec, const Problem& rows, const Formula& formula,
                 Direction direction) {
  using Kernel = FoldedRows<Backend, T, Problem, Formula, Width, Tile>;
  const bool across = direction == Direction::across;
  FoldPlan plan = plan_fold(rows.starts.count, rows.along.extent, direction, Width, Tile,
                            Backend::subgroup_width, Backend::processors(exec));
  if (plan.parts == 1) {
    return launch<Backend>(exec, {rows.operation, across ? "strided" : "online"},
                           Kernel(rows, formula, plan));
  }
  const Workspace workspace = workspace_of<Backend>(
      exec, plan.parts * rows.starts.count * Index{sizeof(typename Formula::State)});
  plan.states = workspace.data();
  for (const bool merges_parts : {false, true}) {
    plan.merges_parts = merges_parts;
    launch<Backend>(exec, {rows.operation, across ? "strided_split" : "split"},
                    Kernel(rows, formula, plan));
  }
}

template <class Backend, class T, class Space, FoldProblem Problem>
void schedule(const Space& exec, const Problem& rows) {
  using Tuning = typename Backend::template Tuning<T>;
  constexpr int width = pack_width<T>;
  const Direction direction =
      take_family("strided", lie_side_by_side(rows)) ? Direction::across : Direction::along;
  const Index length = rows.along.extent;
  const bool has_packs = direction == Direction::along && rows.along.strides[Problem::x] == 1 &&
                         (length > Tuning::fold_elements.packs ||
                          (length % width == 0 && moves_in_packs(rows, width, Problem::x)));
  rows.template with_formula<Backend, RealOf<T>>([&](const auto& formula) {
    if (has_packs) {
      launch_fold<Backend, T, width, Tuning::fold_packs>(exec, rows, formula, direction);
    } else {
      launch_fold<Backend, T, 1, Tuning::fold_elements>(exec, rows, formula, direction);
    }
  });
}

}  // namespace quern::detail
