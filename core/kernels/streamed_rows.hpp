// Rows of any length, in two passes: one finds their states, and one writes the results.
//
// A team owns a part of a strip. A strip is one row, along which the threads lie; or, where rows lie
// side by side as in a LayoutLeft View, some neighbouring rows, with lanes across them and slots of
// lanes taking turns along them. If the part fits in scratch it is staged there, and each byte is
// read once. Otherwise it is read twice, the second time backwards, to start with what the cache
// still holds. The parts of a strip share their states within a cluster, or through the workspace
// from a launch that gathers to one that finishes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/kernels/reduce.hpp"
#include "core/kernels/row_slice.hpp"
#include "core/kernels/tiles.hpp"

namespace quern::detail {

enum class Passes : std::uint8_t { both, gather, finish };

struct StreamPlan {
  PowerOfTwo lanes;     ///< across a strip
  Index parts = 1;      ///< of a strip; with both passes in one launch, they are a cluster
  Index steps = 0;      ///< packs of a part for each thread
  bool staged = false;  ///< the input must then move in whole packs
  Passes passes = Passes::both;
  void* workspace = nullptr;
};

template <class Backend, class T, template <class, class, Fit> class FormulaOf, Fit Assumed,
          Direction Lie, int Width, LineTile Tile>
class StreamedRows {
  using Formula = FormulaOf<Backend, T, Assumed>;
  using Problem = typename Formula::Problem;
  using State = typename Formula::State;
  using Slice = RowSlice<Backend, T, Problem, SliceShape{Assumed, Lie, Width, Tile.packs}>;
  using Position = typename Slice::Position;
  using States = State[Slice::rows];
  static constexpr int subgroup = Backend::subgroup_width;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr Direction direction = Lie;
  static constexpr int bytes_of_a_pack = Width * sizeof(T);
  static constexpr bool can_stage = threads > 1 && Width == pack_width<T>;

  /// The start of as many bytes as `shape` says: the staged packs, the states that a cluster reads,
  /// and those being merged.
  struct Scratch {
    alignas(pack_bytes) std::byte first;
  };

  /// For slices to take across, and for the threads of one lane to take along.
  static Index packs_across(const Problem& problem) { return Slice::count(problem); }
  static Index packs_along(const Problem& problem) { return problem.along.extent / Slice::reach; }

  StreamedRows(const Problem& problem, const StreamPlan& plan)
      : plan_(plan), packs_across_(packs_across(problem)), formula_(problem), problem_(problem) {}

  Index teams() const { return divide_up(packs_across_, lanes().value()) * plan_.parts; }
  double work() const { return (plan_.passes == Passes::both ? 8 : 4) * problem_.elements(); }
  Index workspace_bytes() const { return teams() * strip_rows() * Index{sizeof(State)}; }

  TeamShape shape() const {
    const int states = ((clustered() ? 1 : 0) + (slots() > 1 ? holders() : 0)) * strip_rows();
    return {.threads = threads,
            .scratch_bytes = staged_packs() * pack_bytes + states * Index{sizeof(State)},
            .cluster = clustered() ? static_cast<int>(plan_.parts) : 1};
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    Index strip = team.rank();
    const Index part = take_digit(strip, plan_.parts);
    const auto number = static_cast<Position>(strip) * lanes().value() + thread % lanes();
    Slice slice(problem_, number, number < static_cast<Position>(packs_across_));

    const auto cut = slice.cut();
    const int slot = thread / lanes();
    const int step = slots() * Slice::reach;
    const auto steps = static_cast<Position>(plan_.steps);
    const Position first = cut.begin + static_cast<Position>(part) * steps * step + slot * Slice::reach;
    const Position reach = min(cut.end - first, steps * step);
    const Position turns = max((steps + Tile.packs - 1) / Tile.packs, 1);

    // Each thread stages the packs that it alone will use, so no barrier comes between.
    T* const staged = reinterpret_cast<T*>(&scratch);
    T* const own = staged + thread * Width;
    if (can_stage && plan_.staged) stage(slice, first, step, static_cast<int>(reach), own);
    const auto input = [&](Position turn) {
      const Position done = turn * Tile.packs * step;
      slice.select(first + done, step, static_cast<int>(min(max(reach - done, 0), Tile.packs * step)));
      slice.set_first(turn == 0 && part == 0, cut, slot);
      if (!can_stage || !plan_.staged) return slice.load(Problem::x, Formula::filler());
      const T* const packs = own + static_cast<int>(turn) * Tile.packs * threads * Width;
      return slice.gather(Formula::filler(), [&](int i, Position position, auto count) {
        if constexpr (count.value == Width) {
          return Backend::template load<Width>(packs + i * threads);
        } else {
          return Pack<T, 1>{*slice.template address<T>(Problem::x, position)};
        }
      });
    };

    auto* const published = reinterpret_cast<State*>(staged + staged_packs() * Width);
    State* const merging = published + (clustered() ? strip_rows() : 0);
    States states;
    if (plan_.passes != Passes::finish) {
      QUERN_UNROLL_BY(1)
      for (Position turn = 0; turn < turns; ++turn) formula_.absorb(slice, input(turn), states);
      merge_slots(team, merging, states);
    }
    if (plan_.parts > 1) {
      State* const gathered = static_cast<State*>(plan_.workspace);
      const auto states_of = [&](Index other) {
        if (clustered()) return Backend::in_cluster(published, static_cast<int>(other));
        return gathered + (strip * plan_.parts + other) * strip_rows();
      };
      if (plan_.passes != Passes::finish && slot == 0) {
        put(states, clustered() ? published : states_of(part), thread);
      }
      if (plan_.passes == Passes::gather) return;
      merge_parts(thread, states_of, states);
      merge_slots(team, merging, states);
    }

    typename Formula::Summary summaries[Slice::rows];
    QUERN_UNROLL
    for (int r = 0; r < Slice::rows; ++r) summaries[r] = formula_.summary_of(states[r]);
    QUERN_UNROLL_BY(1)
    for (Position turn = turns - 1; turn >= 0; --turn) formula_.finish(slice, input(turn), summaries);
    if (clustered()) Backend::leave_cluster();
  }

 private:
  QUERN_INLINE PowerOfTwo lanes() const {
    return Lie == Direction::across && threads > 1 ? plan_.lanes : PowerOfTwo(1, 1);
  }

  QUERN_INLINE int slots() const { return threads / lanes(); }
  QUERN_INLINE int strip_rows() const { return lanes().value() * Slice::rows; }
  QUERN_INLINE Index staged_packs() const { return plan_.staged ? plan_.steps * threads : 0; }

  QUERN_INLINE bool clustered() const {
    return Backend::has_clusters && plan_.parts > 1 && plan_.passes == Passes::both;
  }

  /// How many states of a row are left once each subgroup has merged its own.
  QUERN_INLINE int holders() const { return min(slots(), threads / subgroup); }

  QUERN_INLINE static void stage(const Slice& slice, Position first, int step, int reach, T* target) {
    const T* source = slice.template address<T>(Problem::x, first);
    const Index stride = step * slice.problem().along.strides[Problem::x];
    QUERN_UNROLL_BY(4)
    for (int done = 0; done < reach; done += step, source += stride, target += threads * Width) {
      Backend::stage(target, source, Width);
    }
    Backend::commit_staging();
    Backend::template await_staging<0>();
  }

  QUERN_INLINE void put(const States& states, State* target, int thread) const {
    QUERN_UNROLL
    for (int r = 0; r < Slice::rows; ++r) target[r * lanes().value() + thread % lanes()] = states[r];
  }

  /// Leaves every slot with the merged states of all of them.
  template <class Team>
  QUERN_INLINE void merge_slots(const Team& team, State* merging, States& states) const {
    if (slots() == 1) return;
    for (int distance = lanes().value(); distance < subgroup; distance *= 2) {
      QUERN_UNROLL
      for (State& state : states) formula_.merge(state, shuffle_xor<Backend>(state, distance));
    }
    const int thread = team.thread();
    if (thread % subgroup < lanes().value()) {
      put(states, merging + min(thread / lanes(), thread / subgroup) * strip_rows(), thread);
    }
    team.barrier();
    for (int row = thread; row < strip_rows(); row += threads) {
      State total = merging[row];
      for (int other = 1; other < holders(); ++other) {
        formula_.merge(total, merging[other * strip_rows() + row]);
      }
      merging[row] = total;
    }
    team.barrier();
    QUERN_UNROLL
    for (int r = 0; r < Slice::rows; ++r) states[r] = merging[r * lanes().value() + thread % lanes()];
  }

  /// Deals the parts' states out to the slots.
  template <class StatesOf>
  QUERN_INLINE void merge_parts(int thread, const StatesOf& states_of, States& states) const {
    if (clustered()) Backend::cluster_barrier();
    QUERN_UNROLL
    for (State& state : states) state = {};
    QUERN_UNROLL_BY(1)
    for (Index other = thread / lanes(); other < plan_.parts; other += slots()) {
      const State* theirs = states_of(other) + thread % lanes();
      QUERN_UNROLL
      for (int r = 0; r < Slice::rows; ++r) formula_.merge(states[r], theirs[r * lanes().value()]);
    }
  }

  StreamPlan plan_;
  Index packs_across_;
  Formula formula_;
  Problem problem_;
};

}  // namespace quern::detail
