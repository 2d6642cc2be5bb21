// Matrix product on Hopper. A team stays on its multiprocessor and takes one output tile after
// another. One thread keeps the copy engine filling a ring of stages, on into the next tile while
// the present one is stored; each consumer keeps 64 rows of the tile in its registers.
//
// Rows that do not start on 32-byte sectors take the copy engine twice as long. Teams then come in
// pairs, one tile above the other, and each copies half of their common operand to both.
#pragma once

#include "backends/cuda/hopper/outlet.hpp"
#include "backends/cuda/hopper/panel_tile.hpp"
#include "core/kernels/epilogue.hpp"
#include "core/kernels/output_tiles.hpp"
#include "core/src/matmul/pieces.hpp"

namespace quern::detail::hopper {

template <class T, int Rows, int Cols, int Stages, Contiguous AOrder, Contiguous BOrder>
class WarpgroupMatmul {
  using Backend = cuda::Backend;
  static constexpr int depth = panel_cols;
  static constexpr int consumers = Rows / warpgroup_rows;
  static constexpr int warps = consumers * warpgroup_warps;
  using A = PanelTile<Rows, depth, AOrder>;
  using B = PanelTile<Cols, depth, BOrder>;
  using Sum = WarpTile<T, Cols>;

 public:
  static constexpr int threads = (1 + consumers) * warpgroup_size;
  static constexpr int resident_teams = 1;
  static constexpr bool starts_early = true;

  struct Scratch {
    A a[Stages];
    B b[Stages];
    Outlet<T> outlets[warps];
    Ring<Stages> ring;
  };

  WarpgroupMatmul(const MatmulProblem& problem, int processors)
      : paired_(gains_from_pairs(problem)),
        a_(stack_of(problem, 0), A::rows),
        b_(stack_of(problem, 1), B::rows / sharers()),
        tiles_(problem, Rows * sharers(), Cols),
        inner_batches_(problem.batches.axes[0].extent),
        at_once_(static_cast<int>(min(tiles_.count(), max(processors / sharers(), 1)))),
        problem_(problem) {}

  Index teams() const { return Index{at_once_} * sharers(); }
  TeamShape shape() const { return {threads, sizeof(Scratch), sharers()}; }

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team, Scratch& scratch) const {
    if (team.thread() == 0) {
      a_.prefetch();
      b_.prefetch();
      scratch.ring.initialise(warps * sharers());
    }
    publish_barriers(paired_);
    const int lane = team.thread() % warp_size;
    take_roles<consumers>(
        team.thread(),
        [&] {
          if (lane == 0) produce(team, scratch);
        },
        [&](int warp) { consume(team, scratch, warp, lane); });
  }

 private:
  static bool gains_from_pairs(const MatmulProblem& problem) {
    const auto is_off = [&](int operand) {
      const Matrix<const void> lines = stack_of(problem, operand).first;
      return (reinterpret_cast<std::uintptr_t>(lines.data) | lines.row_stride * sizeof(T)) % 32 !=
             0;
    };
    const Index tiles = divide_up(problem.c.rows, Rows);
    return (is_off(0) || is_off(1)) && (tiles % 2 == 0 || tiles > 16);
  }

  __host__ __device__ int sharers() const { return paired_ ? 2 : 1; }

  /// Calls `visit(tile, steps)` for each of a team's tiles.
  template <class Team, class Visit>
  __device__ __forceinline__ void for_each_tile(const Team& team, const Visit& visit) const {
    for (Index number = team.rank() >> int{paired_}; number < tiles_.count(); number += at_once_) {
      OutputTile tile = tiles_[number];
      tile.row += (team.rank() & int{paired_}) * Rows;
      const int steps = (static_cast<int>(problem_.depth_of(tile.part)) + depth - 1) / depth;
      team.await_inputs();
      visit(tile, steps);
    }
  }

  template <class Team>
  __device__ __forceinline__ void produce(const Team& team, Scratch& scratch) const {
    const Half half{paired_, static_cast<int>(team.rank() & int{paired_})};
    Cursor<Stages> place;
    for_each_tile(team, [&](const OutputTile& tile, int steps) {
      int outer_batch = static_cast<int>(tile.batch);
      const int inner_batch = inner_batches_.take_digit(outer_batch);
      const auto corner = [&](bool along_depth, Index outer, int deep) {
        const auto first = static_cast<int>(outer);
        return Corner{
            along_depth ? deep : first, along_depth ? first : deep, {inner_batch, outer_batch}};
      };
      int deep = static_cast<int>(problem_.start_of(tile.part));
      QUERN_UNROLL_BY(1)
      for (int step = 0; step < steps; ++step, deep += depth, place.advance()) {
        Barrier& full = scratch.ring.claim(place);
        full.arrive_and_expect(sizeof(A) + sizeof(B));
        scratch.a[place.stage].fill(a_, corner(A::along_depth, tile.row, deep), full);
        scratch.b[place.stage].fill(b_, corner(B::along_depth, tile.col, deep), full, half);
      }
    });
    // A team must not end while the other may still arrive at its barriers.
    for (int stage = 0; paired_ && stage < Stages; ++stage) scratch.ring.claim(place.advance());
  }

  template <class Team>
  __device__ __forceinline__ void consume(const Team& team, Scratch& scratch, int warp,
                                          int lane) const {
    const int first_row = warp / warpgroup_warps * warpgroup_rows;
    const auto leave = [&](Cursor<Stages> spent) {
      if (lane < sharers()) scratch.ring.empty[spent.stage].arrive_in(lane);
    };
    Sum sum(lane);
    Cursor<Stages> place;
    for_each_tile(team, [&](const OutputTile& tile, int steps) {
      const auto start = [&](bool accumulates) {
        scratch.ring.await(place);
        start_product<depth>(sum, scratch.a[place.stage], first_row, scratch.b[place.stage],
                             accumulates);
      };
      start(false);
      QUERN_UNROLL_BY(1)
      for (int step = 1; step < steps; ++step) {
        const Cursor<Stages> previous = place.advance();
        start(true);
        await_products<1>();
        leave(previous);
      }
      const Epilogue<Backend, T> epilogue(problem_, problem_.batches[tile.batch], tile.part);
      await_products<0>(sum);
      leave(place.advance());
      finish(sum, epilogue, tile.row + warp * warp_rows, tile.col, scratch.outlets[warp], lane);
    });
  }

  /// Some columns of the sum, which leave through an outlet unless they stay floats.
  struct Slice : WarpTile<T, Outlet<T>::cols> {
    using Values = WarpTile<T, Outlet<T>::cols>;
    using Values::store;

    __device__ __forceinline__ void store(const Matrix<T>& target) {
      outlet.store(*this, target, lane);
    }

    Outlet<T>& outlet;
    int lane;
  };

  __device__ __forceinline__ void finish(Sum& sum, const Epilogue<Backend, T>& epilogue, Index row,
                                         Index col, Outlet<T>& outlet, int lane) const {
    if (problem_.is_plain()) return outlet.store(sum, epilogue.template output<T>(row, col), lane);

    // The loop is not unrolled, so that the epilogue's code is there once.
    QUERN_UNROLL_BY(1)
    for (int first = 0; first < Cols; first += Slice::cols) {
      Slice slice{typename Slice::Values(lane), outlet, lane};
      QUERN_UNROLL
      for (int n = 0; n < Cols / Slice::cols; ++n) {
        if (n * Slice::cols != first) continue;
        slice.update(
            [&](float /*zero*/, int i, int j) { return sum(i, n * Slice::lane_cols + j); });
      }
      epilogue.finish(slice, row, col + first);
    }
  }

  bool paired_;
  TensorMap a_;
  TensorMap b_;
  OutputTiles tiles_;  ///< of a team or a pair
  Divisor inner_batches_;
  int at_once_;  ///< tiles
  MatmulProblem problem_;
};

}  // namespace quern::detail::hopper
