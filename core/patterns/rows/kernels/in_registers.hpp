// Rows that fit in registers. A row belongs to a few lanes of a subgroup, which may hold several at
// once, or to a whole team, whose size then follows the length. Scratch holds only the subgroups'
// partial results. Each byte is read once and written once.
#pragma once

#include <type_traits>

#include "core/base/team.hpp"
#include "core/base/tuning.hpp"
#include "core/patterns/rows/kernels/part.hpp"

namespace quern::detail {

template <class Backend, class T, class Problem, Fit Assumed, int Width, RowTile Tile>
class RowsInRegisters {
  using Formula = FormulaOf<Problem, Backend, T, Assumed>;
  using Slice =
      RowSlice<Backend, T, Problem, SliceShape{Assumed, Direction::along, Width, Tile.packs}>;
  using Position = typename Slice::Position;
  static constexpr int subgroup = Backend::subgroup_width;
  static constexpr bool by_team = Tile.group > subgroup;
  static constexpr int per_store = min(Width, pack_width<RealOf<T>>);
  static constexpr int groups = Tile.threads / Tile.group;
  using Group = std::conditional_t<by_team, TeamGroup<Backend, RealOf<T>, Tile.threads>,
                                   LaneGroup<Backend, Tile.group>>;
  static_assert(!by_team || (groups == 1 && Tile.rows == 1));
  static_assert(Assumed == Fit::whole || Tile.group >= Cut<Width, int>::loose_threads);

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  using Scratch = typename Group::Scratch;

  /// A thread has the same positions of every row, so it can keep their totals from round to round.
  static constexpr bool holds_totals = Assumed == Fit::whole && subgroup > 1 && Tile.rows == 1;
  struct HeldTotals {
    /// The problem's `Early` tensors. Widening float16 leaves no registers for parameters.
    QUERN_INLINE static constexpr bool has(int tensor) {
      return Problem::Early::has(tensor) &&
             !(std::is_same_v<T, float16> && Problem::Parameters::has(tensor));
    }

    /// By their numbers.
    struct Inputs {
      typename Slice::template BatchOf<T> batches[Problem::inputs];
      RealOf<T> statistics[Problem::inputs];
    };

    Inputs now = {};
    Inputs next = {};
    RealOf<T> sums[max(Problem::totals, 1)][Slice::size] = {};
  };

  explicit RowsInRegisters(const Problem& problem) : formula_(problem), problem_(problem) {
    const Index subgroups = divide_up(problem.along.extent / Width, Tile.packs * subgroup);
    team_threads_ = by_team ? static_cast<int>(max(subgroups, 1)) * subgroup : threads;
  }

  static Index rows_of_team() { return groups * Tile.rows; }
  Index teams() const { return divide_up(problem_.starts.count, rows_of_team()); }
  Footprints inputs() const { return footprints_of_lines(problem_); }
  TeamShape shape() const { return {team_threads_, by_team ? Index{sizeof(Scratch)} : 0}; }
  double work() const { return 4 * problem_.elements(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    take_rows<0>(team, scratch);
  }

  /// Starts the loads of the team that has the rank `next`. Parameters are loaded for the first
  /// round, and kept: `fit_along` sees to it that they are the same for all rows.
  template <class Team>
  QUERN_INLINE void look_ahead(const Team& team, Index next, HeldTotals& held,
                               bool is_first) const {
    const Slice ahead = slice_of(team, next, 0);
    QUERN_UNROLL
    for (int tensor = 0; tensor < Problem::inputs; ++tensor) {
      if (!HeldTotals::has(tensor)) continue;
      if (Problem::Parameters::has(tensor)) {
        if (is_first && problem_.has(tensor)) held.next.batches[tensor] = ahead.load(tensor, T{});
      } else if (Problem::Streams::has(tensor)) {
        held.next.batches[tensor] =
            ahead.load(tensor, tensor == Problem::x ? Slice::filler() : T{});
      } else {
        held.next.statistics[tensor] = ahead.template element_of_row<RealOf<T>>(tensor, 0);
      }
    }
  }

  /// Asks the cache for the rows of the team that has the rank `later`.
  template <class Team>
  QUERN_INLINE void prefetch(const Team& team, Index later) const {
    constexpr int sector = 32 / sizeof(T);
    const Slice ahead = slice_of(team, later, 0);
    const int length = ahead.is_real() ? static_cast<int>(problem_.along.extent) : 0;
    QUERN_UNROLL
    for (int p = 0; p < Tile.packs * Width; p += sector) {
      const int position = p * members() + team.thread() % Tile.group * sector;
      QUERN_UNROLL
      for (int tensor = 0; tensor < Problem::inputs; ++tensor) {
        if (Problem::Streams::has(tensor) && problem_.has(tensor) && position < length)
          Backend::prefetch(ahead.template address<T>(tensor, position));
      }
    }
  }

  /// One round, for which the one before has looked ahead.
  template <class Team>
  QUERN_INLINE void take_round(const Team& team, Scratch& scratch, Index next,
                               HeldTotals& held) const {
    held.now = held.next;
    look_ahead(team, next, held, false);
    const Slice slice = slice_of(team, team.rank(), 0);
    formula_.apply(part_of<Backend, T>(slice, held.now.batches[Problem::x],
                                       Group::of(team, scratch, members()), &held));
  }

  /// After the last round, each thread stores its totals in the team's block.
  template <class Team>
  QUERN_INLINE void hand_in(const Team& team, const HeldTotals& held) const {
    const PartialTotals& partial = problem_.partial;
    const int length = static_cast<int>(problem_.along.extent);
    if (partial.data == nullptr) return;
    RealOf<T>* const own = static_cast<RealOf<T>*>(partial.data) +
                           team.rank() * partial.worker_stride +
                           team.thread() / Tile.group * length;
    QUERN_UNROLL
    for (int total = 0; total < Problem::totals; ++total) {
      QUERN_UNROLL
      for (int i = 0; i < Slice::size; i += per_store) {
        const int position =
            (team.thread() % Tile.group + i / Width * members()) * Width + i % Width;
        const auto sums =
            Pack<RealOf<T>, per_store>::generate([&](int n) { return held.sums[total][i + n]; });
        if (position < length)
          Backend::store_global(own + total * partial.total_stride + position, sums);
      }
    }
  }

 private:
  QUERN_INLINE int members() const { return by_team ? team_threads_ : Tile.group; }

  /// A thread's part of its row with this number, in the team of `rank`.
  template <class Team>
  QUERN_INLINE Slice slice_of(const Team& team, Index rank, int number) const {
    const int member = team.thread() % Tile.group;
    const Position row =
        (static_cast<Position>(rank) * Tile.rows + number) * groups + team.thread() / Tile.group;
    Slice slice(problem_, row, by_team || row < static_cast<Position>(problem_.starts.count));
    const auto cut = slice.cut();
    const int first = cut.begin + member * Width;
    slice.select(first, members() * Width, static_cast<int>(cut.end) - first);
    slice.set_first(true, cut, member);
    return slice;
  }

  /// Each of a thread's rows is loaded before any is reduced.
  template <int Row, class Team>
  QUERN_INLINE void take_rows(const Team& team, Scratch& scratch) const {
    const Slice slice = slice_of(team, team.rank(), Row);
    if (Row == 0) team.await_inputs();
    const auto x = slice.load(Problem::x, Slice::filler());
    if constexpr (Row + 1 < Tile.rows) take_rows<Row + 1>(team, scratch);
    formula_.apply(part_of<Backend, T>(slice, x, Group::of(team, scratch, members())));
  }

  int team_threads_;
  Formula formula_;
  Problem problem_;
};

}  // namespace quern::detail
