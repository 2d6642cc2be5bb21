// How the rows of a fold are dealt out to threads.
#pragma once

#include <string_view>

#include "core/patterns/rows/canonical.hpp"
#include "core/patterns/rows/kernels/folded.hpp"
#include "core/patterns/rows/kernels/folded_short.hpp"
#include "core/patterns/rows/kernels/folded_spans.hpp"
#include "core/patterns/rows/kernels/folded_strips.hpp"
#include "core/runtime/launch.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {

/// A row has as many members as it takes to read whole cache lines and to occupy the device, as far
/// as each then has a batch. If that leaves the teams too few, it has parts.
inline FoldPlan plan_fold(Index rows, Index length, Direction direction, int width, LineTile tile,
                          int subgroup, int processors) {
  const bool across = direction == Direction::across;
  const int waves = tile.packs < 16 ? 2 : 1;  // so many loads in flight need no more teams
  const Index wanted_teams = Index{waves} * processors * tile.resident_teams;
  const Index batches = divide_up(length, width * tile.packs);
  const Index to_occupy = divide_up(wanted_teams * tile.threads, rows);
  const Index fewest = min(max(batches / 8, 8), subgroup);  // few, where merging would dominate
  const PowerOfTwo members(min(max(to_occupy, across ? 1 : fewest), batches),
                           across ? tile.threads / PowerOfTwo(rows, subgroup) : tile.threads);
  FoldPlan plan{direction, members, PowerOfTwo(tile.threads / members, tile.threads)};

  const Index turns = divide_up(batches, members.value());
  const Index fewest_turns = subgroup > 1 ? 4 : 1024;
  const Index parts = min(wanted_teams / divide_up(rows, plan.rows.value()), turns / fewest_turns);
  if (take_schedule(across ? "strided_split" : "split", parts > 1)) plan.parts = max(parts, 2);
  plan.part_length = divide_up(turns, plan.parts) * members.value() * width * tile.packs;
  return plan;
}

/// Runs the kernel `make(fold)`, and merges the parts if there are several.
template <int Threads, class Space, class Fold, class Make>
void launch_fold(const Space& exec, std::string_view schedule, Fold fold, Index parts,
                 const Make& make) {
  using Backend = typename Fold::Backend;
  using State = typename Fold::State;
  const Label label{fold.problem.operation, schedule};
  if (parts == 1) return launch<Backend>(exec, label, make(fold));
  const Workspace workspace =
      workspace_of<Backend>(exec, parts * fold.problem.starts.count * Index{sizeof(State)});
  fold.parts = parts;
  fold.of_parts = static_cast<State*>(workspace.data());
  launch<Backend>(exec, label, make(fold));
  launch<Backend>(exec, label, MergedParts<Fold, Threads>(fold));
}

template <class Tuning, int Width, LineTile Tile, class Space, class Fold>
void fold_in_registers(const Space& exec, const Fold& fold, Direction direction) {
  using Backend = typename Fold::Backend;
  const FoldPlan plan = plan_fold(fold.problem.starts.count, fold.problem.along.extent, direction,
                                  Width, Tile, Backend::subgroup_width, Backend::processors(exec));
  const bool is_split = plan.parts > 1;
  const std::string_view schedule = direction == Direction::across
                                        ? (is_split ? "strided_split" : "strided")
                                        : (is_split ? "split" : "online");
  launch_fold<Tuning::merge.threads>(exec, schedule, fold, plan.parts, [&](const Fold& parted) {
    return FoldedRows<Fold, Width, Tile>(parted, plan);
  });
}

/// Returns whether it launched anything.
template <class Tuning, class Space, class Fold>
bool fold_specially(const Space& exec, const Fold& fold, Direction direction) {
  using Backend = typename Fold::Backend;
  const auto& rows = fold.problem;
  if (direction == Direction::along) {
    using Kernel = FoldedSpans<Fold, Tuning::fold_spans>;
    constexpr int width = pack_width<typename Fold::Element>;
    if (!Kernel::holds(rows) || !take_schedule("spans", rows.along.extent % width != 0))
      return false;
    launch<Backend>(exec, {rows.operation, "spans"}, Kernel(fold));
    return true;
  }
  using Shortest = FoldedShortRows<Fold, Tuning::fold_short, 1>;
  using Short = FoldedShortRows<Fold, Tuning::fold_short, Tuning::fold_short.packs>;
  const bool are_many = rows.starts.count >= Index{Backend::processors(exec)} * 1024;
  if (Short::holds(rows) && take_schedule("strided_registers", are_many)) {
    const Label label{rows.operation, "strided_registers"};
    Shortest::holds(rows) ? launch<Backend>(exec, label, Shortest(fold))
                          : launch<Backend>(exec, label, Short(fold));
    return true;
  }
  using Kernel = FoldedStrips<Fold, Tuning::template fold_strips<Fold::Problem::is_costly>>;
  const typename Kernel::Plan plan(rows, Backend::processors(exec));
  if (!plan.holds || !take_family("strided_ring", plan.is_worthwhile(rows.along.extent)))
    return false;
  launch_fold<Tuning::merge.threads>(exec, plan.parts > 1 ? "strided_ring_split" : "strided_ring",
                                     fold, plan.parts,
                                     [&](const Fold& parted) { return Kernel(parted, plan); });
  return true;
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
  rows.template with_formula<Backend, RealOf<T>>([&]<class Formula>(const Formula& formula) {
    const Folding<Backend, T, Problem, Formula> fold{rows, formula};
    if constexpr (Backend::subgroup_width > 1) {
      if (fold_specially<Tuning>(exec, fold, direction)) return;
    }
    constexpr LineTile long_tile = Tuning::template fold_long<Problem::is_costly>;
    if (has_packs && length >= 8 * long_tile.packs * width * (Problem::is_costly ? 1 : 4)) {
      fold_in_registers<Tuning, width, long_tile>(exec, fold, direction);
    } else if (has_packs) {
      fold_in_registers<Tuning, width, Tuning::fold_packs>(exec, fold, direction);
    } else {
      fold_in_registers<Tuning, 1, Tuning::fold_elements>(exec, fold, direction);
    }
  });
}

}  // namespace quern::detail
