// Folds of rows of any length. Some threads of a team, the members, share a part of a row: they are
// neighbours if they lie along it, and otherwise the neighbours take neighbouring rows. Each holds
// one batch and a state, and scratch only the subgroups' states. Each byte is read once. If rows
// have several parts, their states go to the workspace, and a second launch merges them.
#pragma once

#include "core/base/team.hpp"
#include "core/patterns/rows/fold.hpp"
#include "core/patterns/rows/problem.hpp"
#include "core/tile/cut.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

struct FoldPlan {
  Direction direction;
  PowerOfTwo members;
  PowerOfTwo rows;  ///< of a team
  Index parts = 1;
  Index part_length = 0;
  void* states = nullptr;     ///< of the parts, if there are several
  bool merges_parts = false;  ///< in place of reading the rows
};

/// A `Width` above 1 needs contiguous rows.
template <class Backend, class T, class Problem, class Formula, int Width, LineTile Tile>
class FoldedRows {
  using Real = RealOf<T>;
  using State = typename Formula::State;
  static constexpr int subgroup = Backend::subgroup_width;

  template <int Packs, int Count>
  struct Batch {
    static constexpr int size = Packs * Count;

    QUERN_INLINE Real operator[](int i) const {
      return Backend::widen(packs[i / Count][i % Count]);
    }
    QUERN_INLINE int offset(int i) const { return i / Count * step + i % Count; }

    Index first;
    int step;
    Pack<T, Count> packs[Packs];
  };

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  struct Scratch {
    State states[threads];
  };

  FoldedRows(const Problem& problem, const Formula& formula, const FoldPlan& plan)
      : plan_(plan), formula_(formula), problem_(problem) {}

  Index teams() const { return divide_up(problem_.starts.count, plan_.rows.value()) * parts(); }
  Footprints inputs() const {
    return plan_.merges_parts ? Footprints{} : footprints_of_lines(problem_);
  }
  double work() const { return plan_.merges_parts ? 0 : 2 * problem_.elements(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    const int member = lies_across() ? thread / plan_.rows : thread % plan_.members;
    Index strip = team.rank();
    const Index part = divmod(strip, parts());
    const Index row =
        strip * plan_.rows.value() + (lies_across() ? thread % plan_.rows : thread / plan_.members);
    const bool is_real = row < problem_.starts.count;
    State* const of_parts = static_cast<State*>(plan_.states);

    team.await_inputs();
    State state;
    if (is_real && plan_.merges_parts) {
      QUERN_UNROLL_BY(2)
      for (Index other = member; other < plan_.parts; other += plan_.members.value())
        formula_.merge(state, of_parts[other * problem_.starts.count + row]);
    } else if (is_real) {
      fold(problem_.template at<const T>(Problem::x, problem_.starts[row][Problem::x]), part,
           member, state);
    }
    merge_members(team, scratch, member, state);
    if (!is_real || member > 0) return;
    if (parts() > 1) {
      of_parts[part * problem_.starts.count + row] = state;
    } else {
      const auto offsets = problem_.starts[row];
      store(offsets[Problem::y],
            formula_.result(state, [&](const auto& function) { return function(offsets); }));
    }
  }

 private:
  QUERN_INLINE bool lies_across() const {
    return Width == 1 && plan_.direction == Direction::across;
  }
  QUERN_INLINE Index parts() const { return plan_.merges_parts ? 1 : plan_.parts; }

  QUERN_INLINE void fold(const T* x, Index part, int member, State& total) const {
    const Cut<Width, Index> cut(misalignment<Width>(x), problem_.along.extent);
    const int step = plan_.members.value() * Width;
    const Index stride = Width > 1 ? 1 : problem_.along.strides[Problem::x];
    const Index end = min(cut.begin + (part + 1) * plan_.part_length, cut.end);
    QUERN_UNROLL_BY(1)
    for (Index first = cut.begin + part * plan_.part_length + member * Width; first < end;) {
      State state;
      QUERN_UNROLL_BY(1)
      for (int n = 0; n < batches_of_a_block && first < end; ++n, first += step * Tile.packs) {
        Batch<Tile.packs, Width> batch{first, step, {}};
        load(batch, x + first * stride, step * stride, clamp_to(end - first, step * Tile.packs));
        formula_.absorb(state, batch);
      }
      formula_.merge(total, state);
    }
    QUERN_UNROLL_BY(1)
    for (int n = member; Width > 1 && part == 0 && cut.loose(n) < cut.length;
         n += plan_.members.value())
      formula_.absorb(total, Batch<1, 1>{cut.loose(n), 0, {{x[cut.loose(n)]}}});
  }

  QUERN_INLINE static void load(Batch<Tile.packs, Width>& batch, const T* source, Index distance,
                                int remaining) {
    const auto load_each = [&](bool has_all) {
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p, source = Backend::step(source, distance)) {
        batch.packs[p] = Pack<T, Width>::filled(static_cast<T>(static_cast<Real>(Formula::filler)));
        if (has_all || p * batch.step < remaining)
          batch.packs[p] = Backend::template load<Width>(source);
      }
    };
    (Tile.packs - 1) * batch.step < remaining ? load_each(true) : load_each(false);
  }

  /// Leaves the first member with the state of all.
  template <class Team>
  QUERN_INLINE void merge_members(const Team& team, Scratch& scratch, int member,
                                  State& state) const {
    int distance = lies_across() ? plan_.rows.value() : 1;
    const int reach = distance * plan_.members.value();
    QUERN_UNROLL_BY(1)
    for (; distance < min(reach, subgroup); distance *= 2)
      formula_.merge(state, shuffle_xor<Backend>(state, distance));
    if (distance == reach) return;

    scratch.states[team.thread()] = state;
    team.barrier();
    QUERN_UNROLL_BY(1)
    for (int other = distance; member == 0 && other < reach; other += distance)
      formula_.merge(state, scratch.states[team.thread() + other]);
  }

  QUERN_INLINE void store(Index offset, Real result) const {
    if (problem_.types[Problem::y] == problem_.type) {
      *problem_.template at<T>(Problem::y, offset) =
          narrow<Backend, T, 1>([&](int /*i*/) { return result; })[0];
    } else {
      *problem_.template at<Real>(Problem::y, offset) = result;
    }
  }

  QUERN_INLINE void store(Index offset, const Position<Real>& result) const {
    store_position(problem_, offset, result.high, result.low);
  }

  FoldPlan plan_;
  Formula formula_;
  Problem problem_;
};

}  // namespace quern::detail
