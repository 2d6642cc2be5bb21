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

 private:
  /// Each of a thread's rows is loaded before any is reduced.
  template <int Row, class Team>
  QUERN_INLINE void take_rows(const Team& team, Scratch& scratch) const {
    const int member = team.thread() % Tile.group;
    const int members = by_team ? team_threads_ : Tile.group;
    const Position row = (static_cast<Position>(team.rank()) * Tile.rows + Row) * groups +
                         team.thread() / Tile.group;
    Slice slice(problem_, row, by_team || row < static_cast<Position>(problem_.starts.count));
    const auto cut = slice.cut();
    const int first = cut.begin + member * Width;
    slice.select(first, members * Width, static_cast<int>(cut.end) - first);
    slice.set_first(true, cut, member);
    if (Row == 0) team.await_inputs();
    const auto x = slice.load(Problem::x, Slice::filler());
    if constexpr (Row + 1 < Tile.rows) take_rows<Row + 1>(team, scratch);
    formula_.apply(part_of<Backend, T>(slice, x, Group::of(team, scratch, members)));
  }

  int team_threads_;
  Formula formula_;
  Problem problem_;
};

}  // namespace quern::detail
