// How long or strided rows are dealt out to teams.
#pragma once

#include <string_view>

#include "core/patterns/rows/kernels/streamed.hpp"
#include "core/patterns/rows/launch.hpp"

namespace quern::detail {

/// `Kernel` is a `StreamedRows`.
template <class Backend, class T, class Kernel, class Space, class Problem>
class StreamPlanner {
 public:
  StreamPlanner(const Space& exec, const Problem& problem, const StreamTile& tile)
      : exec_(exec),
        problem_(problem),
        tile_(tile),
        processors_(Backend::processors(exec)),
        lanes_(choose_lanes()),
        strips_(divide_up(Kernel::packs_across(problem), lanes_.value())),
        steps_(divide_up(Kernel::packs_along(problem), Kernel::threads / lanes_)) {}

  /// `stageable` says that the input moves in whole packs.
  void run(bool stageable) const {
    // Totals need each team to have whole rows.
    if (problem_.sums_across()) return enqueue(name("online", "strided"), plan(1));
    if (Kernel::can_stage && stageable && run_staged()) return;

    // Even a sum in blocks drifts unless a thread's part is of limited length.
    constexpr Index longest_part = Index{1} << 16;
    const Index to_occupy = Index{processors_} * Kernel::resident_teams / strips_;
    const Index parts = max(min(to_occupy, steps_ / tile_.fewest_steps), steps_ / longest_part);
    if (take_schedule(name("split", "strided_split"), parts > 1)) return run_split(max(parts, 2));
    enqueue(name("online", "strided"), plan(1));
  }

 private:
  static constexpr std::string_view name(std::string_view along, std::string_view across) {
    return Kernel::direction == Direction::along ? along : across;
  }

  /// The states take scratch too.
  Index preferred_steps() const {
    const Index most = Kernel::can_stage ? Backend::most_scratch(exec_) * 2 / 3 : tile_.bytes;
    return min(tile_.bytes, most) / (Kernel::threads * Kernel::bytes_of_a_pack);
  }

  /// A strip is as narrow as the memory allows, or wider if the rows are short.
  PowerOfTwo choose_lanes() const {
    if (Kernel::direction == Direction::along) return {1, 1};
    const PowerOfTwo slots(divide_up(Kernel::packs_along(problem_), preferred_steps()),
                           Kernel::threads);
    const int lanes = max(Kernel::threads / slots, tile_.strip_bytes / Kernel::bytes_of_a_pack);
    return {min(lanes, Kernel::packs_across(problem_)), Kernel::threads};
  }

  StreamPlan plan(Index parts, bool staged = false) const {
    return {.lanes = lanes_, .parts = parts, .steps = divide_up(steps_, parts), .staged = staged};
  }

  /// Returns whether it did.
  bool run_staged() const {
    const int largest_cluster = Backend::largest_cluster(exec_);
    const auto is_worth_halving = [&](Index parts) {
      const Index steps = divide_up(steps_, parts);
      return steps > preferred_steps() ||
             (strips_ * parts < processors_ && steps >= 2 * tile_.fewest_steps);
    };
    Index parts = 1;
    while (parts < largest_cluster && is_worth_halving(parts)) parts *= 2;
    const bool occupies =
        2 * strips_ * parts >= processors_ || divide_up(steps_, parts) <= preferred_steps();

    const auto attempt = [&](std::string_view schedule, Index count, bool preferred) {
      const StreamPlan staged = plan(count, true);
      const bool fits =
          Kernel(problem_, staged).shape().scratch_bytes <= Backend::most_scratch(exec_);
      if (!fits || count > largest_cluster || !take_schedule(schedule, preferred)) return false;
      enqueue(schedule, staged);
      return true;
    };
    // A team that needs no others is faster, even with more than the preferred scratch.
    const bool alone = strips_ >= processors_ || (occupies && parts == 1);
    // Across narrow elements, so many rows' states make a cluster slower than a second reading.
    const bool clusters =
        occupies && parts > 1 && (Kernel::direction == Direction::along || sizeof(T) > 2);
    return attempt(name("scratch", "strided_scratch"), 1, alone) ||
           attempt(name("cluster", "strided_cluster"), max(parts, 2), clusters);
  }

  void run_split(Index parts) const {
    StreamPlan split = plan(parts);
    const auto workspace = workspace_of<Backend>(exec_, Kernel(problem_, split).workspace_bytes());
    split.workspace = workspace.data();
    for (const Passes passes : {Passes::gather, Passes::finish}) {
      split.passes = passes;
      enqueue(name("split", "strided_split"), split);
    }
  }

  void enqueue(std::string_view schedule, const StreamPlan& chosen) const {
    launch_rows<Backend, T>(
        exec_, schedule, problem_, [&](const Problem& rows) { return Kernel(rows, chosen); },
        Kernel::direction == Direction::across);
  }

  const Space& exec_;
  const Problem& problem_;
  StreamTile tile_;
  int processors_;
  PowerOfTwo lanes_;
  Index strips_;
  Index steps_;  ///< of a whole strip, for each thread
};

}  // namespace quern::detail
