// Rows of any length, in two passes: one finds their states, and one writes the results.
//
// A team owns a part of a strip. A strip is one row, along which the threads lie; or, where rows
// lie side by side as in a LayoutLeft View, some neighbouring rows, with lanes across them and
// slots of lanes taking turns along them. If the part fits in scratch it is staged there, and each
// byte is read once. Otherwise it is read twice, the second time backwards, to start with what the
// cache still holds. The parts of a strip share their states within a cluster, or through the
// workspace from a launch that gathers to one that finishes. Registers hold one slice, and the
// states of its rows. A long part is absorbed in blocks, as one running sum would drift.
#pragma once

#include <cstdint>

#include "core/base/mailbox.hpp"
#include "core/base/team.hpp"
#include "core/base/tuning.hpp"
#include "core/patterns/rows/kernels/part.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

enum class Passes : std::uint8_t { both, gather, finish };

struct StreamPlan {
  PowerOfTwo lanes;     ///< across a strip
  Index parts = 1;      ///< of a strip; with both passes in one launch, they are a cluster
  Index steps = 0;      ///< packs of a part for each thread
  bool staged = false;  ///< unless `Width` is 1, the input must then move in whole packs
  Passes passes = Passes::both;
  void* workspace = nullptr;
};

template <class Backend, class T, class Problem, Fit Assumed, Direction PackDirection, int Width,
          LineTile Tile>
class StreamedRows {
  using Formula = FormulaOf<Problem, Backend, T, Assumed>;
  using State = typename Formula::State;
  using Slice =
      RowSlice<Backend, T, Problem, SliceShape{Assumed, PackDirection, Width, Tile.packs}>;
  using Position = typename Slice::Position;
  using States = State[Slice::rows];
  static constexpr int subgroup = Backend::subgroup_width;
  static constexpr int turns_of_a_block = 64;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr Direction direction = PackDirection;
  static constexpr int bytes_of_a_pack = Width * sizeof(T);
  static constexpr bool can_stage = threads > 1 && (Width == pack_width<T> || Width == 1);

  /// As many bytes follow as `shape` says: the staged packs, the states of the subgroups, those
  /// that a cluster's teams send, and those of each thread's earlier blocks.
  struct Scratch {
    Mailbox mailbox;
  };

  /// For slices to take across, and for the threads of one lane to take along.
  static Index packs_across(const Problem& problem) { return Slice::count(problem); }
  static Index packs_along(const Problem& problem) { return problem.along.extent / Slice::reach; }

  StreamedRows(const Problem& problem, const StreamPlan& plan)
      : plan_(plan), packs_across_(packs_across(problem)), formula_(problem), problem_(problem) {}

  Index rows_of_team() const { return strip_rows(); }
  Index teams() const { return divide_up(packs_across_, lanes().value()) * plan_.parts; }
  Footprints inputs() const {
    return plan_.passes == Passes::finish ? Footprints{} : footprints_of_lines(problem_);
  }
  double work() const { return (plan_.passes == Passes::both ? 8 : 4) * problem_.elements(); }
  Index workspace_bytes() const { return teams() * strip_bytes(); }

  TeamShape shape() const {
    const bool has_blocks = plan_.steps > turns_of_a_block * Tile.packs;
    const Index states = merging_strips() + (has_blocks ? slots() : 0);
    return {.threads = threads,
            .scratch_bytes =
                Index{sizeof(Scratch)} + staged_packs() * bytes_of_a_pack + states * strip_bytes(),
            .cluster = clustered() ? static_cast<int>(plan_.parts) : 1};
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    Index strip = team.rank();
    const Index part = divmod(strip, plan_.parts);
    const auto number = static_cast<Position>(strip) * lanes().value() + thread % lanes();
    Slice slice(problem_, number, number < static_cast<Position>(packs_across_));

    const auto cut = slice.cut();
    const int slot = thread / lanes();
    const int step = slots() * Slice::reach;
    const auto steps = static_cast<Position>(plan_.steps);
    const Position first =
        cut.begin + static_cast<Position>(part) * steps * step + slot * Slice::reach;
    const Position left = min(cut.end - first, steps * step);
    const Position turns = max((steps + Tile.packs - 1) / Tile.packs, 1);

    // Each thread stages the packs that it alone will use, so no barrier comes between.
    T* const staged = reinterpret_cast<T*>(&scratch + 1);
    T* const own = staged + thread * Width;
    if (can_stage && plan_.staged) stage(slice, first, step, static_cast<int>(left), own);
    if (clustered())
      Backend::open(scratch.mailbox, static_cast<int>(plan_.parts) * strip_bytes(), thread);
    Backend::template await_staging<0>();
    const auto input = [&](Position turn) {
      const Position done = turn * Tile.packs * step;
      slice.select(first + done, step,
                   static_cast<int>(min(max(left - done, 0), Tile.packs * step)));
      slice.set_first(turn == 0 && part == 0, cut, slot);
      if (!can_stage || !plan_.staged) return slice.load(Problem::x, Slice::filler());
      const T* const packs = own + static_cast<int>(turn) * Tile.packs * threads * Width;
      return slice.gather(Slice::filler(), [&](int i, Position position, auto count) {
        if constexpr (count.value == Width) {
          return Backend::template load<Width>(packs + i * threads);
        } else {
          return Pack<T, 1>{*slice.template address<T>(Problem::x, position)};
        }
      });
    };

    States states;
    State* const gathered = static_cast<State*>(plan_.workspace);
    const auto merging = [&] { return reinterpret_cast<State*>(staged + staged_packs() * Width); };
    if (plan_.passes == Passes::finish) {
      QUERN_UNROLL_BY(1)
      for (Index other = slot; other < plan_.parts; other += slots()) {
        const State* theirs = gathered + (strip * plan_.parts + other) * strip_rows();
        for_each_row(thread, [&](int r, int row) { formula_.merge(states[r], theirs[row]); });
      }
    } else {
      QUERN_UNROLL_BY(1)
      for (Position turn = 0; turn < turns;) {
        const Position end = min(turn + turns_of_a_block, turns);
        QUERN_UNROLL_BY(1)
        for (; turn < end; ++turn)
          formula_.absorb(part_of<Backend, T>(slice, input(turn), NoGroup{}), states);
        if (turns <= turns_of_a_block) break;
        State* const earlier =
            merging() + merging_strips() * strip_rows() + Backend::afresh(thread) * Slice::rows;
        end_block(states, earlier, end == turns_of_a_block, end == turns);
      }
    }
    if (merges()) merge(team, scratch.mailbox, static_cast<int>(part), merging(), states);
    if (plan_.passes == Passes::gather) {
      State* const ours = gathered + team.rank() * strip_rows();
      if (slot == 0) for_each_row(thread, [&](int r, int row) { ours[row] = states[r]; });
      return;
    }

    typename Formula::Summary summaries[Slice::rows];
    QUERN_UNROLL
    for (int r = 0; r < Slice::rows; ++r) summaries[r] = formula_.summary_of(states[r]);
    slice.set_first(part == 0, cut, slot);
    formula_.record(part_of<Backend, T>(slice, typename Slice::template BatchOf<T>{}, NoGroup{}),
                    summaries);
    QUERN_UNROLL_BY(1)
    for (Position turn = turns - 1; turn >= 0; --turn)
      formula_.finish(part_of<Backend, T>(slice, input(turn), NoGroup{}), summaries);
  }

 private:
  QUERN_INLINE PowerOfTwo lanes() const {
    return PackDirection == Direction::across && threads > 1 ? plan_.lanes : PowerOfTwo(1, 1);
  }

  QUERN_INLINE int slots() const { return threads / lanes(); }
  QUERN_INLINE int strip_rows() const { return lanes().value() * Slice::rows; }
  QUERN_INLINE int strip_bytes() const { return strip_rows() * int{sizeof(State)}; }
  QUERN_INLINE Index staged_packs() const { return plan_.staged ? plan_.steps * threads : 0; }

  QUERN_INLINE bool clustered() const {
    return Backend::has_clusters && plan_.parts > 1 && plan_.passes == Passes::both;
  }

  QUERN_INLINE bool merges() const { return slots() > 1 || clustered(); }

  /// How many states of a row are left once each subgroup has merged its own.
  QUERN_INLINE int holders() const { return min(slots(), threads / subgroup); }

  QUERN_INLINE int merging_strips() const {
    return (merges() ? holders() : 0) + (clustered() ? static_cast<int>(plan_.parts) : 0);
  }

  /// Adds a block's states to those of the earlier ones. Then they start anew, or are the total.
  QUERN_INLINE void end_block(States& states, State* earlier, bool is_first, bool is_last) const {
    QUERN_UNROLL
    for (int r = 0; r < Slice::rows; ++r) {
      State total = is_first ? State{} : earlier[r];
      formula_.merge(total, states[r]);
      earlier[r] = total;
      states[r] = is_last ? total : State{};
    }
  }

  QUERN_INLINE static void stage(const Slice& slice, Position first, int step, int left,
                                 T* target) {
    const T* source = slice.template address<T>(Problem::x, first);
    const Index stride = step * slice.problem().along.strides[Problem::x];
    [[maybe_unused]] constexpr int in_flight = Width == 1 ? 16 : 4;
    QUERN_UNROLL_BY(in_flight)
    for (int done = 0; done < left; done += step, source += stride, target += threads * Width) {
      if constexpr (Width == 1) {
        Backend::stage_element(true, target, source);
      } else {
        Backend::stage(target, source, Width);
      }
    }
    Backend::commit_staging();
  }

  /// Calls `visit(r, row)` with each of a thread's rows, and its number within the strip.
  template <class Visit>
  QUERN_INLINE void for_each_row(int thread, const Visit& visit) const {
    QUERN_UNROLL
    for (int r = 0; r < Slice::rows; ++r) visit(r, r * lanes().value() + thread % lanes());
  }

  /// Leaves every thread with the states of its rows over the whole team or cluster.
  template <class Team>
  QUERN_INLINE void merge(const Team& team, Mailbox& mailbox, int part, State* merging,
                          States& states) const {
    for (int distance = lanes().value(); distance < subgroup; distance *= 2) {
      QUERN_UNROLL
      for (State& state : states) formula_.merge(state, shuffle_xor<Backend>(state, distance));
    }
    const int thread = team.thread();
    if (thread % subgroup < lanes().value()) {
      State* const ours = merging + min(thread / lanes(), thread / subgroup) * strip_rows();
      for_each_row(thread, [&](int r, int row) { ours[row] = states[r]; });
    }
    team.barrier();

    const auto total_of = [&](const State* strips, int count, int row) {
      State total = strips[row];
      QUERN_UNROLL_BY(4)
      for (int other = 1; other < count; ++other) {
        formula_.merge(total, strips[other * strip_rows() + row]);
      }
      return total;
    };
    const int parts = static_cast<int>(plan_.parts);
    State* const received = merging + holders() * strip_rows();
    if (clustered()) {
      for (int message = thread; message < parts * strip_rows(); message += threads) {
        const int row = message % strip_rows();
        Backend::send(mailbox, message / strip_rows(), received + part * strip_rows() + row,
                      total_of(merging, holders(), row));
      }
      Backend::receive(mailbox);
      team.barrier();  // nobody reads the subgroups' states any more
    }
    for (int row = thread; row < strip_rows(); row += threads) {
      merging[row] =
          total_of(clustered() ? received : merging, clustered() ? parts : holders(), row);
    }
    team.barrier();
    for_each_row(thread, [&](int r, int row) { states[r] = merging[row]; });
  }

  StreamPlan plan_;
  Index packs_across_;
  Formula formula_;
  Problem problem_;
};

}  // namespace quern::detail
