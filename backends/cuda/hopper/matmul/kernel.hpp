// Matrix product on Hopper. A team stays on its multiprocessor and takes one output tile after
// another. One thread keeps the copy engine filling a ring of stages, on into the next tile while
// the present one is stored; each consumer keeps 64 rows of the tile in its registers. Each
// operand is read once for each tile of the other.
//
// Rows that do not start on 32-byte sectors take the copy engine twice as long. Teams then come in
// pairs, one tile above the other, and each copies half of their common operand to both.
#pragma once

#include "backends/cuda/hopper/matmul/bias.hpp"
#include "backends/cuda/hopper/primitives/output_staging.hpp"
#include "backends/cuda/hopper/primitives/panel_tile.hpp"
#include "core/ops/matmul/epilogue.hpp"
#include "core/ops/matmul/output_tiles.hpp"
#include "core/ops/matmul/pieces.hpp"

namespace quern::detail::hopper {

/// Float operands are rounded to TF32, and lie along their depth.
template <class T, int Rows, int Cols, int ResidentTeams, Contiguous AOrder, Contiguous BOrder>
class WarpgroupMatmul {
  using Backend = cuda::Backend;
  static constexpr int depth = panel_bytes / sizeof(T);
  static constexpr int consumers = Rows / warpgroup_rows;
  static constexpr int warps = consumers * warpgroup_warps;
  using A = PanelTile<Rows, panel_cols, AOrder>;
  using B = PanelTile<Cols, panel_cols, BOrder>;
  using Sum = WarpTile<T, Cols>;

  /// Floats leave in whole sectors as they are.
  static constexpr bool stages_output = sizeof(T) == 2;
  using Staging = OutputStaging<T, stages_output ? Cols : 0>;
  static constexpr int slice_cols = 64;
  static constexpr int room = (228 << 10) / ResidentTeams - (2 << 10);
  static constexpr int stages = (room - warps * sizeof(Staging)) / (sizeof(A) + sizeof(B));

 public:
  static constexpr int threads = (1 + consumers) * warpgroup_size;
  static constexpr int resident_teams = ResidentTeams;
  static constexpr bool starts_early = true;

  struct Scratch {
    A a[stages];
    B b[stages];
    Staging stagings[warps];
    Ring<stages> ring;
  };

  WarpgroupMatmul(const MatmulProblem& problem, int processors)
      : paired_(gains_from_pairs(problem)),
        a_(stack_of(problem, 0), A::rows),
        b_(stack_of(problem, 1), B::rows / sharers()),
        tiles_(problem, Rows * sharers(), Cols),
        inner_batches_(problem.batches.axes[0].extent),
        at_once_(
            static_cast<int>(min(tiles_.count(), max(processors * ResidentTeams / sharers(), 1)))),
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
    take_roles<consumers, ResidentTeams>(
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

  /// Calls `visit(number)` for each of a team's tiles.
  template <class Team, class Visit>
  __device__ __forceinline__ void for_each_tile(const Team& team, const Visit& visit) const {
    for (Index number = team.rank() >> int{paired_}; number < tiles_.count(); number += at_once_) {
      visit(number);
    }
  }

  template <class Team>
  __device__ __forceinline__ OutputTile tile_of(const Team& team, Index number) const {
    OutputTile tile = tiles_[number];
    tile.row += (team.rank() & int{paired_}) * Rows;
    return tile;
  }

  __device__ __forceinline__ int steps_of(const OutputTile& tile) const {
    return (static_cast<int>(problem_.depth_of(tile.part)) + depth - 1) / depth;
  }

  template <class Team>
  __device__ __forceinline__ void produce(const Team& team, Scratch& scratch) const {
    const PairShare share{paired_, static_cast<int>(team.rank() & int{paired_})};
    Cursor<stages> place;
    for_each_tile(team, [&](Index number) {
      const OutputTile tile = tile_of(team, number);
      const int steps = steps_of(tile);
      team.await_inputs();
      int outer_batch = static_cast<int>(tile.batch);
      const int inner_batch = inner_batches_.divmod(outer_batch);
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
        scratch.b[place.stage].fill(b_, corner(B::along_depth, tile.col, deep), full, share);
      }
    });
    // A team must not end while the other may still arrive at its barriers.
    for (int stage = 0; paired_ && stage < stages; ++stage) scratch.ring.claim(place.advance());
  }

  template <class Team>
  __device__ __forceinline__ void consume(const Team& team, Scratch& scratch, int warp,
                                          int lane) const {
    const int first_row = warp / warpgroup_warps * warpgroup_rows;
    const auto leave = [&](Cursor<stages> spent) {
      if (lane < sharers()) scratch.ring.empty[spent.stage].arrive_in(lane);
    };
    Sum sum(lane);
    Cursor<stages> place;
    team.await_inputs();
    for_each_tile(team, [&](Index number) {
      const auto start = [&](bool accumulates) {
        scratch.ring.await(place);
        start_product<panel_cols>(sum, scratch.a[place.stage], first_row, scratch.b[place.stage],
                                  accumulates);
      };
      start(false);
      const OutputTile tile = tile_of(team, number);  // during the first product
      const int steps = steps_of(tile);
      QUERN_UNROLL_BY(1)
      for (int step = 1; step < steps; ++step) {
        const Cursor<stages> previous = place.advance();
        start(true);
        await_products<1>();
        leave(previous);
      }
      const Epilogue<Backend, T> epilogue(problem_, problem_.batches[tile.batch], tile.part);
      const int row = static_cast<int>(tile.row) + warp * warp_rows;
      if constexpr (consumers > 1) {
        const void* bias = epilogue.bias_at(row, tile.col + lane * (Cols / warp_size));
        if (bias != nullptr) asm volatile("prefetch.global.L1 [%0];" ::"l"(bias));
      }
      await_products<0>(sum);
      leave(place.advance());
      finish(sum, epilogue, row, static_cast<int>(tile.col), scratch.stagings[warp], lane);
    });
    Staging::await();
  }

  /// Some columns of the sum, which leave through scratch unless they stay floats.
  struct Slice : WarpTile<T, slice_cols> {
    using Values = WarpTile<T, slice_cols>;
    using Values::store;

    __device__ __forceinline__ void store(const Matrix<T>& /*target*/) requires(stages_output) {
      staging.put(*this, 0, place, this->lane());
    }

    Staging& staging;
    int place;
  };

  __device__ __forceinline__ void finish(Sum& sum, const Epilogue<Backend, T>& epilogue, int row,
                                         int col, Staging& staging, int lane) const {
    const auto output = epilogue.template output<T>(row, col);
    if constexpr (stages_output) {
      if (add_only_bias(sum, problem_, epilogue, row, col)) return staging.store(sum, output, lane);
      staging.await();
    } else {
      if (add_only_bias(sum, problem_, epilogue, row, col)) return sum.store(output);
    }

    // The loop is not unrolled, so that the epilogue's code is there once.
    QUERN_UNROLL_BY(1)
    for (int first = 0; first < Cols; first += Slice::cols) {
      Slice slice{typename Slice::Values(lane), staging, first};
      QUERN_UNROLL
      for (int n = 0; n < Cols / Slice::cols; ++n) {
        if (n * Slice::cols != first) continue;
        slice.update(
            [&](float /*zero*/, int i, int j) { return sum(i, n * Slice::lane_cols + j); });
      }
      epilogue.finish(slice, row, col + first);
    }
    if constexpr (stages_output) {
      if (problem_.c_type == problem_.type)
        staging.drain(epilogue.template output<T>(Backend::afresh(row), Backend::afresh(col)),
                      lane);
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
