// Rows that lie side by side, as in a LayoutLeft View, and fit in registers. A subgroup has a row
// in each lane, so it loads and stores adjacent elements whatever the leading dimension. The
// subgroups of a team, and the teams of a cluster, share those rows' length. Scratch holds only
// their partial results. Each byte is read once and written once.
#pragma once

#include "core/base/mailbox.hpp"
#include "core/base/team.hpp"
#include "core/base/tuning.hpp"
#include "core/patterns/rows/kernels/part.hpp"

namespace quern::detail {

/// The threads that share a row: one in each of the `slots` of each of `parts` teams. A slot is
/// some subgroups, with a thread for each of the team's `rows`.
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
    if (slots == 1 || rows.value() == Backend::subgroup_width) return holds;
    int* const votes = share<int>(int{holds});
    for (int row = 0; row < rows.value(); row += Backend::subgroup_width) holds |= votes[row] != 0;
    return Backend::any(holds);
  }

  template <class Value, class Combine>
  QUERN_INLINE Value reduce(Value value, Combine combine) const {
    if (slots == 1) return value;
    const int thread = team.thread();
    const auto total_of = [&](const Value* all, int count) {
      const Value* const own = all + thread % rows;
      Value total = *own;
      QUERN_UNROLL_BY(4)
      for (int other = 1; other < count; ++other) total = combine(total, own[other * rows.value()]);
      return total;
    };
    Mailbox& mailbox = mailboxes[round];
    value = total_of(share(value), slots);
    if (!Backend::has_clusters || parts == 1) return value;

    auto* const received = reinterpret_cast<Value*>(partials + 2 * slots * rows.value());
    Backend::open(mailbox, parts * rows.value() * int{sizeof(Value)}, thread);
    QUERN_UNROLL_BY(1)
    for (int other = thread / rows; other < parts; other += slots)
      Backend::send(mailbox, other, received + part * rows.value() + thread % rows, value);
    Backend::receive(mailbox);
    return total_of(received, parts);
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

/// Some consecutive elements of one row. It steps from each to the next, as their addresses would
/// otherwise take most of the instructions.
template <class Backend, class T, class Problem, int Size>
class StripSlice
    : public RowSlice<Backend, T, Problem, SliceShape{Fit::whole, Direction::across, 1, Size}> {
  using Base = RowSlice<Backend, T, Problem, SliceShape{Fit::whole, Direction::across, 1, Size}>;

 public:
  /// The `member` of a row takes up to `each` of its elements.
  QUERN_INLINE StripSlice(const Problem& problem, int row, int member, int each)
      : Base(problem, row, row < static_cast<int>(problem.starts.count)), first_(member * each) {
    const auto cut = this->cut();
    this->select(first_, 1, min(cut.end - first_, each));
    this->set_first(true, cut, member);
  }

  QUERN_INLINE auto load(int tensor, T filler = {}) const {
    Batch<T, Size, 1> batch;
    walk(tensor,
         [&](int i, const T* element) { batch.packs[i] = {this->has(i) ? *element : filler}; });
    return decltype(batch){batch};
  }

  template <class Use>
  QUERN_INLINE void for_each_of(int tensor, const Use& use) const {
    walk(tensor,
         [&](int i, const T* element) { use(i, Backend::widen(this->has(i) ? *element : T{})); });
  }

  template <class Value>
  QUERN_INLINE void store(int tensor, const Value& value) const {
    walk(tensor, [&](int i, T* element) {
      const T rounded = narrow<Backend, T, 1>([&](int /*n*/) { return value(i); })[0];
      if (this->has(i)) *element = rounded;
    });
  }

  template <class Value>
  QUERN_INLINE void output(const Value& value) const {
    store(Problem::y, value);
  }

 private:
  template <class Visit>
  QUERN_INLINE void walk(int tensor, const Visit& visit) const {
    T* element = this->template address<T>(tensor, Backend::afresh(first_));
    const Index stride = this->problem().along.strides[tensor];
    QUERN_UNROLL
    for (int i = 0; i < Size; ++i, element += stride) visit(i, element);
  }

  int first_;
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
  static constexpr int most_slots = Tile.threads / lanes;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  /// The partials follow.
  struct Scratch {
    Mailbox mailboxes[Group<int>::most_rounds];
  };

  static Index longest(int cluster) { return Index{cluster} * most_slots * Tile.packs; }

  /// The rows are not empty, and no longer than the longest for the `largest_cluster`.
  StripsInRegisters(const Problem& problem, int processors, int largest_cluster)
      : formula_(problem), problem_(problem) {
    const Index length = problem.along.extent;
    const Index subgroups = divide_up(length, Tile.packs);
    const Index parts = subgroups <= most_slots ? 1 : divide_up(subgroups, most_slots * 2 / 3);
    parts_ = static_cast<int>(min(parts, largest_cluster));
    slots_ = static_cast<int>(divide_up(subgroups, parts_));
    each_ = static_cast<int>(divide_up(length, slots_ * parts_));
    // Wide strips have few partial sectors, but must not leave the teams too few.
    const Index widest =
        min(Index{min(Tile.threads / slots_, 256)}, problem.starts.count / (16 * processors));
    rows_ = PowerOfTwo(parts_ > 1 ? lanes : max(widest / 2 + 1, lanes), 1024);
    by_parts_ = Divisor(parts_);
  }

  Index teams() const { return divide_up(problem_.starts.count, rows_.value()) * parts_; }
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

    const Slice slice(problem_, row, member, each_);
    team.await_inputs();
    const Group<Team> group{
        team, scratch.mailboxes, reinterpret_cast<Partial*>(&scratch + 1), rows_, slots_, parts_,
        part};
    formula_.apply(part_of<Backend, T>(slice, slice.load(Problem::x, Slice::filler()), group));
  }

 private:
  int slots_;
  int parts_;
  int each_;               ///< of a thread's elements
  PowerOfTwo rows_{1, 1};  ///< of a team
  Divisor by_parts_ = Divisor();
  Formula formula_;
  Problem problem_;
};

}  // namespace quern::detail
