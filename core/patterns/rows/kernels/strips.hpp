// Rows that lie side by side, as in a LayoutLeft View, and fit in registers. A subgroup has a row
// in each lane, so it loads and stores adjacent elements whatever the leading dimension. The
// subgroups of a team, and the teams of a cluster, share those rows' length. Scratch holds only
// their partial results. Each byte is read once and written once.
#pragma once

#include "core/base/mailbox.hpp"
#include "core/base/team.hpp"
#include "core/base/tuning.hpp"
#include "core/patterns/rows/kernels/part.hpp"
#include "core/patterns/rows/kernels/strip_slice.hpp"

namespace quern::detail {

/// The threads that share a row: one in each of the `slots` of each of `parts` teams. A slot is
/// some subgroups or a part of one, with a thread for each of the team's `rows`.
template <class Backend, class Real, class Team>
struct StripGroup {
  static constexpr bool holds_whole_rows = true;
  static constexpr int most_rounds = 8;  ///< of reductions, on any path through a formula

  /// Room for any value that is reduced.
  using Partial = TwoSums<Real>;

  QUERN_INLINE Real max(Real value) const { return reduce(value, Larger<Backend>{}); }
  template <class Sums>
  QUERN_INLINE Sums sum(Sums sums) const {
    return reduce(sums, Add{});
  }

  /// All subgroups that meet at barriers must agree. Those of one slot may do so already.
  QUERN_INLINE bool any(bool holds) const {
    holds = Backend::any(holds);
    if (slots == 1 || rows.value() <= Backend::subgroup_width) return holds;
    int* const votes = share<int>(int{holds});
    for (int row = 0; row < rows.value(); row += Backend::subgroup_width) holds |= votes[row] != 0;
    return Backend::any(holds);
  }

  template <class Value, class Combine>
  QUERN_INLINE Value reduce(Value value, Combine combine) const {
    if (slots == 1) return value;
    const int thread = team.thread();
    const auto total_of = [&](const Value* all, int count, int step) {
      const Value* own = all + thread % rows;
      Value total = *own;
      QUERN_UNROLL_BY(4)
      for (int other = 1; other < count; ++other) total = combine(total, *(own += step));
      return total;
    };
    Mailbox& mailbox = mailboxes[round];
    constexpr int lanes = Backend::subgroup_width;
    const bool is_narrow = rows.value() < lanes;
    if (is_narrow) value = reduce_lanes<Backend>(value, combine, lanes / rows, rows.value());
    value = total_of(share(value), is_narrow ? slots * rows.value() / lanes : slots,
                     is_narrow ? lanes : rows.value());
    if (!Backend::has_clusters || parts == 1) return value;

    auto* const received = reinterpret_cast<Value*>(partials + 2 * slots * rows.value());
    Backend::open(mailbox, parts * rows.value() * int{sizeof(Value)}, thread);
    QUERN_UNROLL_BY(1)
    for (int other = thread / rows; other < parts; other += slots)
      Backend::send(mailbox, other, received + part * rows.value() + thread % rows, value);
    Backend::receive(mailbox);
    return total_of(received, parts, rows.value());
  }

  /// Every thread's value. Rounds take two places in turn, so that one barrier is enough.
  template <class Value>
  QUERN_INLINE Value* share(Value value) const {
    auto* const all = reinterpret_cast<Value*>(partials + round++ % 2 * slots * rows.value());
    all[team.thread()] = value;
    team.barrier();
    return all;
  }

  const Team& team;
  Mailbox* mailboxes;
  Partial* partials;
  PowerOfTwo rows;
  int slots;
  int parts;
  int part;
  mutable int round = 0;
};

/// A thread has up to `Tile.packs` consecutive elements of its row.
template <class Backend, class T, class Problem, LineTile Tile>
class StripsInRegisters {
  using Real = RealOf<T>;
  using Formula = FormulaOf<Problem, Backend, T, Fit::whole>;
  using Slice = StripSlice<Backend, T, Problem, Tile.packs>;
  template <class Team>
  using Group = StripGroup<Backend, Real, Team>;
  using Partial = typename Group<int>::Partial;
  static constexpr int lanes = Backend::subgroup_width;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  /// The partials follow.
  struct Scratch {
    Mailbox mailboxes[Group<int>::most_rounds];
  };

  /// Strips of so few rows still fill sectors. They suit only rows that are few.
  static constexpr int fewest_rows = 8;

  static Index longest(int cluster, bool are_few) {
    return Index{cluster} * threads / (are_few ? fewest_rows : lanes) * Tile.packs;
  }

  /// The rows are not empty, and no longer than the longest for the `largest_cluster`.
  StripsInRegisters(const Problem& problem, int processors, int largest_cluster)
      : formula_(problem), problem_(problem) {
    const Index members = divide_up(problem.along.extent, Tile.packs);
    const bool would_idle = problem.starts.count * members < Index{processors} * threads / 4;
    int narrowest = would_idle && members > 8 ? fewest_rows : lanes;
    while (members > Index{largest_cluster} * (threads / narrowest)) narrowest /= 2;
    const int most_slots = threads / narrowest;
    const Index parts = members <= most_slots ? 1 : divide_up(members, most_slots * 2 / 3);
    parts_ = static_cast<int>(min(parts, largest_cluster));
    by_parts_ = Divisor(parts_);
    const int in_subgroup = lanes / narrowest;  // slots
    slots_ = static_cast<int>(divide_up(members, Index{parts_} * in_subgroup)) * in_subgroup;
    // Wide strips have few partial sectors, but must not leave the teams too few.
    const Index widest =
        min(Index{min(threads / slots_, 256)}, problem.starts.count / (16 * processors));
    rows_ = PowerOfTwo(parts_ > 1 ? narrowest : max(widest / 2 + 1, narrowest), 1024);
    const int at_once = processors * resident_teams * (threads / (slots_ * rows_.value())) / parts_;
    ahead_ = slots_ > 4 && problem.starts.rank == 1 ? at_once / 2 * rows_.value() : 0;
  }

  Index teams() const { return divide_up(problem_.starts.count, rows_.value()) * parts_; }
  Footprints inputs() const { return footprints_of_lines(problem_); }
  double work() const { return 4 * problem_.elements(); }

  TeamShape shape() const {
    return {.threads = rows_.value() * slots_,
            .scratch_bytes = Index{sizeof(Scratch)} +
                             (2 * slots_ + parts_) * rows_.value() * Index{sizeof(Partial)},
            .cluster = parts_};
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    auto strip = static_cast<int>(team.rank());
    const int part = by_parts_.divmod(strip);
    const int row = strip * rows_.value() + thread % rows_;
    const int member = part * slots_ + thread / rows_;

    const Slice slice(problem_, row, member);
    team.await_inputs();
    const auto x = slice.load(Problem::x, Slice::filler());
    if (ahead_ > 0) {
      const int lane = row & (lanes - 1) & (rows_.value() - 1);
      Slice(problem_, row - lane + ahead_, member).prefetch(lane, min(rows_.value(), lanes));
    }
    const Group<Team> group{
        team, scratch.mailboxes, reinterpret_cast<Partial*>(&scratch + 1), rows_, slots_, parts_,
        part};
    formula_.apply(part_of<Backend, T>(slice, x, group));
  }

 private:
  int slots_;
  int parts_;
  int ahead_;  ///< rows, to those of a later team; it prefetches them to cover its barriers
  PowerOfTwo rows_{1, 1};  ///< of a team
  Divisor by_parts_ = Divisor();
  Formula formula_;
  Problem problem_;
};

}  // namespace quern::detail
