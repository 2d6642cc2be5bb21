// What the kernels of a fold share: how the states of a row's members meet, and where they go. If
// rows have several parts, those states go to the workspace, and a second launch merges them.
#pragma once

#include "core/base/team.hpp"
#include "core/patterns/rows/fold.hpp"
#include "core/patterns/rows/problem.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

/// Packs that lie `step` positions apart.
template <class Backend, class T, int Packs, int Width = 1>
struct FoldBatch {
  static constexpr int size = Packs * Width;

  QUERN_INLINE RealOf<T> operator[](int i) const {
    return Backend::widen(packs[i / Width][i % Width]);
  }
  QUERN_INLINE int offset(int i) const { return i / Width * step + i % Width; }

  /// Calls `load(p, is_there, pack)` for each. Those beyond `remaining` positions keep `filler`.
  template <class Load>
  QUERN_INLINE void fill(int remaining, T filler, const Load& load) {
    const auto fill_each = [&](bool has_all) {
      QUERN_UNROLL
      for (int p = 0; p < Packs; ++p) {
        packs[p] = Pack<T, Width>::filled(filler);
        load(p, has_all || p * step < remaining, packs[p]);
      }
    };
    (Packs - 1) * step < remaining ? fill_each(true) : fill_each(false);
  }

  Index first;
  int step;
  Pack<T, Width> packs[Packs];
};

template <class BackendType, class T, class ProblemType, class Formula>
struct Folding {
  using Backend = BackendType;
  using Element = T;
  using Problem = ProblemType;
  using Real = RealOf<T>;
  using State = typename Formula::State;

  QUERN_INLINE static T filler() { return static_cast<T>(static_cast<Real>(Formula::filler)); }

  QUERN_INLINE const T* input(Index offset) const {
    return problem.template at<const T>(Problem::x, offset);
  }

  /// Leaves the first member with the state of all. They are threads that lie `distance` apart, and
  /// `states` has room for each thread's.
  template <class Team>
  QUERN_INLINE void merge_apart(const Team& team, State* states, int distance, int members,
                                int member, State& state) const {
    QUERN_UNROLL_BY(1)
    for (int left = members; left > 1;) {
      const int kept = (left + 1) / 2;
      if (member >= kept && member < left) states[team.thread()] = state;
      team.barrier();
      if (member + kept < left) formula.merge(state, states[team.thread() + kept * distance]);
      left = kept;
    }
  }

  /// The same where both numbers are powers of two, so that lanes can shuffle.
  template <class Team>
  QUERN_INLINE void merge_members(const Team& team, State* states, int distance, int members,
                                  int member, State& state) const {
    const int reach = distance * members;
    QUERN_UNROLL_BY(1)
    for (; distance < min(reach, Backend::subgroup_width); distance *= 2)
      formula.merge(state, shuffle_xor<Backend>(state, distance));
    if (distance == reach) return;

    states[team.thread()] = state;
    team.barrier();
    QUERN_UNROLL_BY(1)
    for (int other = distance; member == 0 && other < reach; other += distance)
      formula.merge(state, states[team.thread() + other]);
  }

  QUERN_INLINE void hand_in(Index row, Index part, const State& state) const {
    if (parts == 1) return finish(row, state);
    of_parts[part * problem.starts.count + row] = state;
  }

  QUERN_INLINE void finish(Index row, const State& state) const {
    finish(problem.starts[row], state);
  }

  QUERN_INLINE void finish(const Offsets<Problem::tensors>& offsets, const State& state) const {
    store(offsets[Problem::y],
          formula.result(state, [&](const auto& function) { return function(offsets); }));
  }

  Problem problem;
  Formula formula;
  Index parts = 1;
  State* of_parts = nullptr;

 private:
  QUERN_INLINE void store(Index offset, Real result) const {
    if (problem.types[Problem::y] == problem.type) {
      *problem.template at<T>(Problem::y, offset) =
          narrow<Backend, T, 1>([&](int /*i*/) { return result; })[0];
    } else {
      *problem.template at<Real>(Problem::y, offset) = result;
    }
  }

  QUERN_INLINE void store(Index offset, const Position<Real>& result) const {
    store_position(problem, offset, result.high, result.low);
  }
};

/// The second launch. Neighbouring threads share a row, with a few of its parts each.
template <class Fold, int Threads>
class MergedParts {
  using State = typename Fold::State;
  static constexpr int at_once = 4;

 public:
  static constexpr int threads = Threads;
  static constexpr int resident_teams = 1;

  struct Scratch {
    State states[threads];
  };

  explicit MergedParts(const Fold& fold)
      : members_(divide_up(fold.parts, at_once), threads), fold_(fold) {}

  Index teams() const { return divide_up(fold_.problem.starts.count, threads / members_); }
  double work() const { return static_cast<double>(fold_.problem.starts.count * fold_.parts); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const Index rows = fold_.problem.starts.count;
    const Index row = team.rank() * (threads / members_) + team.thread() / members_;
    const int member = team.thread() % members_;
    const int step = members_.value();
    State state;
    QUERN_UNROLL_BY(1)
    for (Index first = member; row < rows && first < fold_.parts; first += at_once * step) {
      State others[at_once];
      QUERN_UNROLL
      for (int n = 0; n < at_once; ++n) {
        const Index part = first + n * step;
        if (part < fold_.parts) others[n] = fold_.of_parts[part * rows + row];
      }
      QUERN_UNROLL
      for (const State& other : others) fold_.formula.merge(state, other);
    }
    fold_.merge_members(team, scratch.states, 1, step, member, state);
    if (row < rows && member == 0) fold_.finish(row, state);
  }

 private:
  PowerOfTwo members_;
  Fold fold_;
};

}  // namespace quern::detail
