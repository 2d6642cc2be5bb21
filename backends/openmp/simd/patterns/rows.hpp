// The schedules of the softmaxes and the norms. A task is a strip of adjacent rows. If the strip
// fits in scratch it is read once, and otherwise twice, tile by tile. Where strips are too few for
// the threads, each is split into parts, whose states meet in the workspace.
//
// These know an operation only as a formula, with the members
//
//   apply(tile)             the whole of it, where a tile holds whole rows
//   State, start()          what is known of a part of a strand's rows, and that for no part
//   absorb(tile, states)    takes a tile into the states of its strands
//   merge(state, other)
//   conclude(rows, state)   works out what every tile will need, once the state is of whole rows
//   finish(tile, states)    writes a tile's results
//   steps_across            how many steps of a strand repay a visit to its state
#pragma once

#include <algorithm>

#include "backends/openmp/simd/patterns/row_tile.hpp"
#include "core/patterns/rows/canonical.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real, class Formula>
class RowSchedules {
  using Problem = typename Formula::Problem;
  using State = typename Formula::State;
  using Tile = RowTile<Real, Problem>;

  struct Buffers : RowBuffers<Real> {
    State states[RowBuffers<Real>::most_strands];
  };

  /// Elements of a tile that stays in the first cache.
  static constexpr Index small_tile = (16 << 10) / sizeof(Real);

  // Rows of a tile across: at least, at least for memory to stream well, and at most.
  static constexpr Index fewest_across = 2 * cache_line / sizeof(Real);
  static constexpr Index fewest_streamed = 512 / sizeof(Real);
  static constexpr Index most_across = 8192 / sizeof(Real);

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
    tiling_.output_is_cold = outgrows_cache(problem.elements() * size) &&
                             problem.data[Problem::y] != problem.data[Problem::x];
    const bool stores_in_place = !tiling_.across && size == sizeof(Real);
    tiling_.non_temporal =
        tiling_.output_is_cold && !(stores_in_place && non_temporal_is_slow(threads));
  }

  void run() {
    const bool across = tiling_.across;
    const Index fewest_rows = across ? fewest_across : 1;
    const bool lacks_strips = strips_of(across ? fewest_streamed : 1) < threads_.count() &&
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
    if (const char* name = across ? "strided_split" : "split"; take_schedule(name, lacks_strips)) {
      return split(name);
    }
    read_twice(across ? "strided" : "online");
  }

 private:
  Index strips_of(Index rows) const {
    return divide_up(adjacent_, rows) * (problem_.starts.count / adjacent_);
  }

  Index tiles_of_strip() const { return max(divide_up(length_, tiling_.length), 1); }

  void tile_long_rows() {
    tiling_.rows = 1;
    tiling_.length = small_tile;
    if (!tiling_.across) return;
    tiling_.rows = most_across;
    while (tiling_.rows > fewest_streamed && strips_of(tiling_.rows) < threads_.count()) {
      tiling_.rows /= 2;
    }
    tiling_.length = max(Formula::steps_across, small_tile / min(tiling_.rows, adjacent_) / 4);
  }

  void read_once(const char* name, Index fewest_rows) {
    const Index most_rows = tiling_.across ? most_across : Buffers::most_strands;
    const Index rows = small_tile / in_whole_vectors<Real>(max(length_, 1));
    tiling_.rows = std::clamp(rows / fewest_rows * fewest_rows, fewest_rows, most_rows);
    tiling_.length = length_;
    share(name, 1, [&](const Strip& strip, Index /*part*/) { formula_.apply(strip.tile(0)); });
  }

  void read_twice(const char* name) const {
    share(name, 1, [&](const Strip& strip, Index /*part*/) {
      absorb(strip, 0, tiles_of_strip(), strip.buffers.states);
      finish(strip, 0, tiles_of_strip());
    });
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
      share(name, parts, [&](const Strip& strip, Index part) {
        absorb(strip, start_of(part), start_of(part + 1), states_of(strip, part));
      });
      share(name, parts, [&](const Strip& strip, Index part) {
        for (Index strand = 0; strand < strip.tile(0).count(); ++strand) {
          State& state = strip.buffers.states[strand] = states_of(strip, 0)[strand];
          for (Index other = 1; other < parts; ++other) {
            formula_.merge(state, states_of(strip, other)[strand]);
          }
        }
        finish(strip, start_of(part), start_of(part + 1));
      });
    });
  }

  struct Strip {
    Tile tile(Index which) const {
      return {all.problem_, all.tiling_, offsets, rows, which * all.tiling_.length, buffers};
    }

    const RowSchedules& all;
    Index number;
    Offsets<Problem::tensors> offsets;
    Index rows;
    Buffers& buffers;
  };

  void share(const char* name, Index parts, Callback<const Strip&, Index> visit) const {
    const Index side_by_side = divide_up(adjacent_, tiling_.rows);
    const auto work = [&](Index first, Index last, Scratch& scratch) {
      for (auto& held : scratch.as<Buffers>().held) held.data = nullptr;
      for (Index task = first; task < last; ++task) {
        Index number = task;
        const Index part = divmod(number, parts);
        Index outer = number;
        const Index row = divmod(outer, side_by_side) * tiling_.rows;
        visit({*this, number, problem_.starts[outer * adjacent_ + row],
               min(tiling_.rows, adjacent_ - row), scratch.as<Buffers>()},
              part);
      }
      if (tiling_.non_temporal) fence_non_temporal();
    };
    threads_.share({problem_.operation(), name}, strips_of(tiling_.rows) * parts,
                   problem_.elements() / 2, work);
  }

  void absorb(const Strip& strip, Index first, Index last, State* states) const {
    const Index strands = strip.tile(0).count();
    for (Index strand = 0; strand < strands; ++strand) states[strand] = formula_.start();
    for (Index tile = first; tile < last; ++tile) formula_.absorb(strip.tile(tile), states);
  }

  void finish(const Strip& strip, Index first, Index last) const {
    State* const states = strip.buffers.states;
    const Tile any = strip.tile(first);
    for (Index strand = 0; strand < any.count(); ++strand) formula_.conclude(any, states[strand]);
    for (Index tile = first; tile < last; ++tile) formula_.finish(strip.tile(tile), states);
  }

  const Threads& threads_;
  const Problem& problem_;
  Formula formula_;
  Index adjacent_;  ///< rows on the first axis of the starts
  Index length_;
  RowTiling tiling_{};
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
