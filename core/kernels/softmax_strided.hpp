// Softmax of rows that lie side by side in memory, as those of a LayoutLeft View do. A team owns a
// strip of neighbouring rows: its lanes run across the strip, so that accesses coalesce, and its
// slices of lanes take turns along it. Each thread keeps a running maximum and sum for each row of
// its pack, and the slices merge them through scratch. Each byte is read twice. The second pass
// runs backwards, to start with what the cache still holds.
#pragma once

#include "core/kernels/layout.hpp"
#include "core/kernels/line.hpp"
#include "core/kernels/softmax_state.hpp"
#include "core/kernels/tiles.hpp"

namespace quern::detail {

template <class Backend, class T, int Width, LineTile Tile>
class StridedSoftmax {
  using Real = RealOf<T>;
  using State = SoftmaxState<Backend, Real>;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;

  struct Scratch {
    State states[Width][threads];
  };

  explicit StridedSoftmax(const Planes& planes)
      : planes_(planes),
        lanes_(choose_lanes(planes)),
        strips_(divide_up(planes.across.extent, lanes_.value() * Width)) {}

  Index teams() const { return strips_ * planes_.starts.count; }
  double work() const { return 8 * planes_.elements(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    Index rank = team.rank();
    const Index across =
        (take_digit(rank, strips_) * lanes_.value() + team.thread() % lanes_) * Width;
    const auto start = planes_.starts[rank];
    const auto x = planes_.input<T>(start);
    const auto y = planes_.output<T>(start);
    const Index length = planes_.along.extent;
    const int slices = threads / lanes_;

    Pack<T, Width> packs[Tile.packs];
    const auto load = [&](Index along) {
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p) {
        packs[p] = row_of<Backend, Width>(x, along + p * slices).load(across, -infinity<Real>);
      }
    };

    State states[Width];
    Index along = team.thread() / lanes_;
    for (; along < length; along += Tile.packs * slices) {
      load(along);
      QUERN_UNROLL
      for (int i = 0; i < Width; ++i) {
        states[i].template absorb<Tile.packs>([&](int p) { return Backend::widen(packs[p][i]); });
      }
    }
    if (slices > 1) merge_slices(team, scratch, states);
    Real scales[Width];
    QUERN_UNROLL
    for (int i = 0; i < Width; ++i) scales[i] = 1 / states[i].sum;

    while ((along -= Tile.packs * slices) >= 0) {
      load(along);
      QUERN_UNROLL
      for (int p = 0; p < Tile.packs; ++p) {
        const auto result = narrow<Backend, T, Width>(
            [&](int i) { return states[i].weight(Backend::widen(packs[p][i])) * scales[i]; });
        row_of<Backend, Width>(y, along + p * slices).store(across, result);
      }
    }
  }

 private:
  /// A strip is a cache line wide, or wider if the rows are too short to keep many slices busy.
  static PowerOfTwo choose_lanes(const Planes& planes) {
    constexpr int steps_worth_a_merge = 8;
    constexpr int lanes_of_a_cache_line = 128 / sizeof(Pack<T, Width>);
    const Index slices = divide_up(planes.along.extent, steps_worth_a_merge * Tile.packs);
    const Index lanes = max(threads / slices, lanes_of_a_cache_line);
    return {min(lanes, divide_up(planes.across.extent, Width)), threads};
  }

  /// Leaves every slice with the states of the whole rows.
  template <class Team>
  QUERN_INLINE void merge_slices(const Team& team, Scratch& scratch, State (&states)[Width]) const {
    const int thread = team.thread();
    for (int active = threads; active >= lanes_.value(); active /= 2) {
      if (thread < active) {
        QUERN_UNROLL
        for (int i = 0; i < Width; ++i) {
          if (active < threads) states[i].merge(scratch.states[i][thread + active]);
          scratch.states[i][thread] = states[i];
        }
      }
      team.barrier();
    }
    QUERN_UNROLL
    for (int i = 0; i < Width; ++i) states[i] = scratch.states[i][thread % lanes_];
  }

  Planes planes_;
  PowerOfTwo lanes_;
  Index strips_;  ///< of one plane
};

}  // namespace quern::detail
