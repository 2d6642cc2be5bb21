// The schedules of a row formula. A task is a strip of adjacent rows. If the strip fits in scratch
// it is read once, and otherwise twice, tile by tile. Where strips are too few for the threads,
// each is split into parts, whose states meet in the workspace. Rows that are summed across go in
// runs of strips, each with partial totals of its own in the workspace.
#pragma once

#include <algorithm>
#include <cmath>

#include "backends/openmp/simd/patterns/folds.hpp"
#include "backends/openmp/simd/patterns/row_part.hpp"
#include "core/math/compensated_sum.hpp"
#include "core/patterns/rows/canonical.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real, class Problem, class Formula>
class RowSchedules {
  using State = typename Formula::State;
  using Summary = typename Formula::Summary;
  using Tile = RowTile<Real, Problem>;
  using Part = TilePart<Real, Problem>;

  /// Across, one running state would drift, so those of some tiles merge into one of the next
  /// level. They must not be few: a new softmax state's maximum often rises, which is slow.
  static constexpr int levels = 3;
  static constexpr int fan_in_bits = 8;

  struct Buffers : Tile::Buffers {
    State states[levels][Tile::Buffers::most_strands];
    Summary summaries[Tile::Buffers::most_strands];
  };

  /// Elements of a tile that stays in the first cache.
  static constexpr Index small_tile = (16 << 10) / sizeof(Real);
  // Rows of a tile across: at least, at least for memory to stream well, and at most.
  static constexpr Index fewest_across = 2 * cache_line / sizeof(Real);
  static constexpr Index fewest_streamed = 512 / sizeof(Real);
  static constexpr Index most_across = 8192 / sizeof(Real);
  /// How many steps of a strand repay a visit to its state.
  static constexpr Index steps_across = sizeof(State) <= 3 * sizeof(Lanes<Real>) ? 4 : 32;

 public:
  RowSchedules(const Threads& threads, const Problem& problem)
      : threads_(threads),
        problem_(problem),
        formula_(problem),
        adjacent_(problem.starts.axes[0].extent),
        length_(problem.along.extent) {
    const bool is_short = length_ < 3 * lanes<Real> && length_ != 2 * lanes<Real>;
    tiling_.across = take_family(
        "strided", (lie_side_by_side(problem) || is_short) && adjacent_ >= lanes<Real> / 2);
    const Index size = size_of(problem.types[Problem::y]);
    const bool is_cold = outgrows_cache(problem.elements() * size) &&
                         problem.data[Problem::y] != problem.data[Problem::x];
    const bool stores_in_place = !tiling_.across && size == sizeof(Real);
    tiling_.non_temporal = is_cold && !(stores_in_place && non_temporal_is_slow(threads));
  }

  void run() {
    const bool across = tiling_.across;
    const Index fewest_rows = across ? fewest_across : 1;
    const bool lacks_strips = !problem_.sums_across() &&
                              strips_of(across ? fewest_streamed : 1) < threads_.count() &&
                              length_ >= (across ? 256 : 4 * small_tile);
    // A narrow strip of long rows is many short pieces of memory, which cost more than a second
    // pass.
    const bool is_scattered = across && length_ > 128 && adjacent_ > 2 * fewest_across;
    const bool fits = length_ * fewest_rows <= Buffers::most_elements;
    if (const char* name = across ? "strided_scratch" : "scratch";
        fits && take_schedule(name, !lacks_strips && !is_scattered)) {
      return read_once(name, fewest_rows);
    }
    tile_long_rows();
    if (const char* name = across ? "strided_split" : "split";
        !problem_.sums_across() && take_schedule(name, lacks_strips)) {
      return split(name);
    }
    share_strips(across ? "strided" : "online", [&](const Strip& strip) {
      absorb(strip, 0, tiles_of_strip(), strip.buffers.states[0]);
      finish(strip, 0, tiles_of_strip());
    });
  }

 private:
  struct Strip {
    Tile tile(Index which) const {
      return {all.problem_, all.tiling_, offsets, rows, which * all.tiling_.length, buffers};
    }
    Index strands() const { return tile(0).count(); }

    const RowSchedules& all;
    Index number;
    Offsets<Problem::tensors> offsets;
    Index rows;
    Buffers& buffers;
    Dense<Real> totals = {};
  };

  Index strips_of(Index rows) const {
    return divide_up(adjacent_, rows) * (problem_.starts.count / adjacent_);
  }
  Index tiles_of_strip() const { return max(divide_up(length_, tiling_.length), 1); }

  Strip strip_at(Index number, Buffers& buffers) const {
    Index outer = number;
    const Index row = divmod(outer, divide_up(adjacent_, tiling_.rows)) * tiling_.rows;
    return {*this, number, problem_.starts[outer * adjacent_ + row],
            min(tiling_.rows, adjacent_ - row), buffers};
  }

  void tile_long_rows() {
    tiling_.rows = 1;
    tiling_.length = small_tile;
    if (!tiling_.across) return;
    tiling_.rows = min(most_across, Buffers::most_elements / steps_across);
    while (tiling_.rows > fewest_streamed && strips_of(tiling_.rows) < threads_.count())
      tiling_.rows /= 2;
    tiling_.length = max(steps_across, small_tile / min(tiling_.rows, adjacent_) / 4);
  }

  void read_once(const char* name, Index fewest_rows) {
    const Index most_rows = tiling_.across ? most_across : Buffers::most_strands;
    const Index rows = small_tile / in_whole_vectors<Real>(max(length_, 1));
    tiling_.rows = std::clamp(rows / fewest_rows * fewest_rows, fewest_rows, most_rows);
    tiling_.length = length_;
    share_strips(name, [&](const Strip& strip) { apply(formula_, strip.tile(0), strip.totals); });
  }

  void split(const char* name) const {
    const Index tiles = tiles_of_strip();
    const Index strips = strips_of(tiling_.rows);
    const Index parts = min(tiles, divide_up(4 * threads_.count(), strips));
    const Index strands = Strands<Real>(tiling_.across, min(tiling_.rows, adjacent_), 0).count();
    const auto start_of = [&](Index part) { return tiles * part / parts; };

    threads_.with_workspace(strips * parts * strands * Index{sizeof(State)}, [&](void* workspace) {
      const auto states_of = [&](const Strip& strip, Index part) {
        return static_cast<State*>(workspace) + (strip.number * parts + part) * strands;
      };
      share(name, strips * parts, [&](Index task, Buffers& buffers) {
        const Index part = divmod(task, parts);
        const Strip strip = strip_at(task, buffers);
        absorb(strip, start_of(part), start_of(part + 1), states_of(strip, part));
      });
      share(name, strips * parts, [&](Index task, Buffers& buffers) {
        const Index part = divmod(task, parts);
        const Strip strip = strip_at(task, buffers);
        clear(strip, buffers.states[0]);
        for (Index other = 0; other < parts; ++other)
          merge(strip, buffers.states[0], states_of(strip, other));
        finish(strip, start_of(part), start_of(part + 1));
      });
    });
  }

  void share(const char* name, Index tasks, Callback<Index, Buffers&> visit) const {
    const auto work = [&](Index first, Index last, Scratch& scratch) {
      for (auto& held : scratch.as<Buffers>().held) held.data = nullptr;
      scratch.as<Buffers>().sums_of_row = 0;
      for (Index task = first; task < last; ++task) visit(task, scratch.as<Buffers>());
      if (tiling_.non_temporal) fence_non_temporal();
    };
    threads_.share({problem_.operation, name}, tasks, problem_.elements() / 2, work);
  }

  void share_strips(const char* name, Callback<const Strip&> visit) const {
    const Index strips = strips_of(tiling_.rows);
    if (!problem_.sums_across()) {
      share(name, strips,
            [&](Index number, Buffers& buffers) { visit(strip_at(number, buffers)); });
    } else if constexpr (Problem::totals > 0) {
      // A run that is no longer than the runs are many does not drift.
      const Index pitch = in_whole_vectors<Real>(max(length_, 1));
      const Index block = Problem::totals * pitch;
      const auto root = static_cast<Index>(std::sqrt(static_cast<double>(problem_.starts.count)));
      const Index room = workspace_limit() / (block * Index{sizeof(Real)});
      const Index runs = max(min(min(max(root, 4 * threads_.count()), strips), room), 1);
      threads_.with_workspace(runs * block * Index{sizeof(Real)}, [&](void* workspace) {
        const Dense<Real> blocks{static_cast<Real*>(workspace), block};
        share(name, runs, [&](Index run, Buffers& buffers) {
          std::fill_n(blocks[run], block, Real{0});
          for (Index number = strips * run / runs; number < strips * (run + 1) / runs; ++number) {
            Strip strip = strip_at(number, buffers);
            strip.totals = {blocks[run], pitch};
            visit(strip);
          }
        });
        add_up_totals(blocks, runs, pitch);
      });
    }
  }

  void add_up_totals(Dense<Real> blocks, Index runs, Index pitch) const {
    const auto work = [&](Index first, Index last, Scratch& /*scratch*/) {
      for (Index at = first * lanes<Real>; at < last * lanes<Real>; at += lanes<Real>) {
        const Total& total = problem_.total[at / pitch];
        if (total.data == nullptr) continue;
        CompensatedSum<Lanes<Real>> sum;
        for (Index run = 0; run < runs; ++run) sum.add(lanes_of(load(blocks[run] + at)));
        with_element<Real>(total.type, [&]<class T>(T /*tag*/) {
          store_some(vector_of(sum.value()),
                     static_cast<T*>(total.data) + at % pitch * total.stride,
                     min(length_ - at % pitch, lanes<Real>), total.stride);
        });
      }
    };
    threads_.share({problem_.operation, "totals"}, blocks.pitch / lanes<Real>,
                   double(runs * blocks.pitch) / 4, work);
  }

  static void clear(const Strip& strip, State* states) {
    for (Index strand = 0; strand < strip.strands(); ++strand) states[strand] = State();
  }

  HWY_FLATTEN void merge(const Strip& strip, State* states, const State* others) const {
    for (Index strand = 0; strand < strip.strands(); ++strand)
      formula_.merge(states[strand], others[strand]);
  }

  /// Of one row that lies along. Its tiles are so long that each can have a state of its own, and
  /// those merge in pairs.
  void absorb_along(const Strip& strip, Index first, Index last, State& state) const {
    if (last - first == 1) {
      state = State();
      return absorb_tile(formula_, strip.tile(first), &state);
    }
    State rest;
    absorb_along(strip, first, (first + last) / 2, state);
    absorb_along(strip, (first + last) / 2, last, rest);
    merge(strip, &state, &rest);
  }

  template <int Level = 0>
  void absorb(const Strip& strip, Index first, Index last, State* states) const {
    if (!tiling_.across) return absorb_along(strip, first, last, *states);
    clear(strip, states);
    if constexpr (Level + 1 < levels) {
      constexpr Index span = Index{1} << fan_in_bits * (levels - 1 - Level);
      if (last - first <= span) return absorb<Level + 1>(strip, first, last, states);
      for (Index start = first; start < last; start += span) {
        absorb<Level + 1>(strip, start, min(start + span, last), strip.buffers.states[Level + 1]);
        merge(strip, states, strip.buffers.states[Level + 1]);
      }
    } else {
      for (Index tile = first; tile < last; ++tile) absorb_tile(formula_, strip.tile(tile), states);
    }
  }

  /// From the states of whole rows, on the first level.
  void finish(const Strip& strip, Index first, Index last) const {
    Summary* const summaries = strip.buffers.summaries;
    for (Index strand = 0; strand < strip.strands(); ++strand) {
      summaries[strand] = formula_.summary_of(strip.buffers.states[0][strand]);
    }
    const Tile start = strip.tile(first);
    formula_.record(Part(start, start), summaries);
    for (Index tile = first; tile < last; ++tile)
      finish_tile(formula_, strip.tile(tile), summaries, strip.totals);
  }

  // These take a copy of the formula, which stays in registers.

  HWY_NOINLINE HWY_FLATTEN static void apply(const Formula formula, const Tile& tile,
                                             Dense<Real> totals) {
    formula.apply(Part(tile, tile, totals));
  }

  HWY_NOINLINE HWY_FLATTEN static void absorb_tile(const Formula formula, const Tile& tile,
                                                   State* states) {
    if constexpr (steps_across <= 4) {  // the compiler should know how short such strands are
      if (tile.across() && tile.length() == steps_across) {
        return formula.absorb(Part(tile, {true, tile.rows(), steps_across}), states);
      }
    }
    formula.absorb(Part(tile, tile), states);
  }

  HWY_NOINLINE HWY_FLATTEN static void finish_tile(const Formula formula, const Tile& tile,
                                                   const Summary* summaries, Dense<Real> totals) {
    formula.finish(Part(tile, tile, totals), summaries);
  }

  const Threads& threads_;
  const Problem& problem_;
  Formula formula_;
  Index adjacent_;  ///< rows on the first axis of the starts
  Index length_;
  RowTiling tiling_{};
};

template <class Real, RowProblem Problem>
void schedule(const Threads& threads, const Problem& rows) {
  const auto run = [&]<bool General>() {
    using Formula = typename Problem::template Formula<Math, Lanes<Real>, General>;
    RowSchedules<Real, Problem, Formula>(threads, rows).run();
  };
  rows.is_general() ? run.template operator()<true>() : run.template operator()<false>();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
