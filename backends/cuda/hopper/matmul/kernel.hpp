// Matrix product on Hopper. A team stays on its multiprocessor and takes one output tile after
// another. One thread keeps the copy engine filling a ring of stages, on into the next tile; each
// consumer keeps 64 rows of the tile in its registers. Its 16-bit results stay there too, and leave
// during the next tile's products. Each operand is read once for each tile of the other.
//
// A cluster is of one of two kinds. Its teams may be layers, which share the depth of a single
// tile. Or they are a pair, with one tile above the other, and each copies half of their common
// operand to both.
#pragma once

#include "backends/cuda/hopper/matmul/bias.hpp"
#include "backends/cuda/hopper/matmul/layer_sums.hpp"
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
  using Narrow = std::conditional_t<stages_output, T, bfloat16>;
  using Staging = OutputStaging<Narrow>;
  /// Whether there are registers for results beside the next sums.
  static constexpr bool defers_output = stages_output && consumers * ResidentTeams < 3;
  static constexpr int slice_cols = consumers == 3 ? 16 : stages_output || Cols < 256 ? 64 : 32;
  static constexpr int room = (228 << 10) / ResidentTeams - (2 << 10);
  static constexpr int stages = (room - warps * sizeof(Staging)) / (sizeof(A) + sizeof(B));

  struct Operands {
    A a[stages];
    B b[stages];
  };

 public:
  static constexpr int threads = (1 + consumers) * warpgroup_size;
  static constexpr int resident_teams = ResidentTeams;
  static constexpr bool starts_early = true;

  struct Scratch {
    union {
      Operands operands;
      LayerSums<Sum, warps> layer_sums;
    };
    Staging stagings[warps];
    Ring<stages> ring;
    Mailbox mailboxes[warps];
  };
  static_assert(sizeof(Scratch) <= room + 1024);

  WarpgroupMatmul(const MatmulProblem& problem, int layers, int processors)
      : paired_(layers == 1 && gains_from_pairs(problem)),
        layers_(layers),
        cluster_(Index{layers} * sharers()),
        a_(stack_of(problem, 0), A::rows),
        b_(stack_of(problem, 1), B::rows / sharers()),
        tiles_(problem, Rows * sharers(), Cols),
        inner_batches_(problem.batches.axes[0].extent),
        at_once_(static_cast<int>(
            layers > 1 ? tiles_.count()
                       : min(tiles_.count(), max(processors * ResidentTeams / sharers(), 1)))),
        problem_(problem) {}

  Index teams() const { return at_once_ * cluster_.length(); }
  Footprints inputs() const { return problem_.inputs(); }
  TeamShape shape() const { return {threads, sizeof(Scratch), layers_ * sharers()}; }

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team, Scratch& scratch) const {
    if (team.thread() == 0) {
      a_.prefetch();
      b_.prefetch();
    }
    if (team.thread() < stages) scratch.ring.initialise_stage(team.thread(), warps * sharers());
    publish_barriers(paired_);
    const int lane = team.thread() % warp_size;
    const auto [first_tile, member] = cluster_[static_cast<int>(team.rank())];
    const Place place{first_tile, member};
    take_roles<consumers, ResidentTeams>(
        team.thread(),
        [&] {
          if (lane == 0) produce(team, place, scratch);
        },
        [&](int warp) { consume(team, place, scratch, warp, lane); });
  }

 private:
  /// A team's cluster, and its rank in that.
  struct Place {
    int first_tile;
    int member;
  };

  /// Rows that do not start on sectors take the copy engine twice as long.
  static bool gains_from_pairs(const MatmulProblem& problem) {
    const auto is_off = [&](int operand) {
      const Matrix<const void> lines = stack_of(problem, operand).first;
      const auto bits = reinterpret_cast<std::uintptr_t>(lines.data) | lines.row_stride * sizeof(T);
      return bits % sector_bytes != 0;
    };
    const Index tiles = divide_up(problem.c.rows, Rows);
    return (is_off(0) || is_off(1)) && (tiles % 2 == 0 || tiles > 16);
  }

  __host__ __device__ int sharers() const { return paired_ ? 2 : 1; }

  __device__ __forceinline__ PairShare share_of(Place place) const {
    return {paired_, place.member & int{paired_}};
  }

  __device__ __forceinline__ Layer layer_of(Place place) const { return {place.member, layers_}; }

  __device__ __forceinline__ OutputTile tile_of(Place place, int number) const {
    OutputTile tile = tiles_.at(number);
    tile.row += share_of(place).own * Rows;
    return tile;
  }

  __device__ __forceinline__ int steps_of(const OutputTile& tile) const {
    return (static_cast<int>(problem_.depth_of(tile.part)) + depth - 1) / depth;
  }

  template <class Team>
  __device__ __forceinline__ void produce(const Team& team, Place place, Scratch& scratch) const {
    Cursor<stages> cursor;
    for (int number = place.first_tile; number < tiles_.count(); number += at_once_) {
      const OutputTile tile = tile_of(place, number);
      int outer_batch = static_cast<int>(tile.batch);
      const int inner_batch = inner_batches_.divmod(outer_batch);
      const auto corner = [&](bool along_depth, Index outer, int deep) {
        const auto first = static_cast<int>(outer);
        return Corner{
            along_depth ? deep : first, along_depth ? first : deep, {inner_batch, outer_batch}};
      };
      const Layer layer = layer_of(place);
      int deep =
          static_cast<int>(problem_.start_of(tile.part)) + layer.first_of(steps_of(tile)) * depth;
      int steps = layer.share_of(steps_of(tile));
      team.await_inputs();
      QUERN_UNROLL_BY(1)
      for (; steps > 0; --steps, deep += depth, cursor.advance()) {
        Barrier& full = scratch.ring.claim(cursor);
        full.arrive_and_expect(sizeof(A) + sizeof(B));
        scratch.operands.a[cursor.stage].fill(a_, corner(A::along_depth, tile.row, deep), full);
        scratch.operands.b[cursor.stage].fill(b_, corner(B::along_depth, tile.col, deep), full,
                                              share_of(place));
      }
    }
    // A team must not end while the other may still arrive at its barriers.
    for (int stage = 0; paired_ && stage < stages; ++stage) scratch.ring.claim(cursor.advance());
  }

  /// A warp's results that have yet to leave, from column `first` on.
  struct Results {
    __device__ __forceinline__ bool remain() const { return stages_output && first < Cols; }

    __device__ __forceinline__ void store_slice(const Matrix<void>& c, Staging& staging) {
      staging.store_slice(values, first, {corner, rows, cols, c.row_stride, c.col_stride},
                          lane_afresh());
      first += Staging::width;
    }

    RoundedTile<Narrow, Cols> values;
    Narrow* corner;
    int rows;
    int cols;
    int first = Cols;
  };

  template <class Team>
  __device__ __forceinline__ void consume(const Team& team, Place place, Scratch& scratch, int warp,
                                          int lane) const {
    const int first_row = warp / warpgroup_warps * warpgroup_rows;
    const auto leave = [&](Cursor<stages> spent) {
      if (lane < sharers())
        scratch.ring.empty[spent.stage].arrive_in(paired_ ? lane : place.member);
    };
    Sum sum(lane);
    Results results;
    Staging& staging = scratch.stagings[warp];
    const auto store_the_rest = [&] {
      QUERN_UNROLL_BY(1)
      while (results.remain()) results.store_slice(problem_.c, staging);
    };
    Cursor<stages> cursor;
    const auto start = [&](bool accumulates) {
      scratch.ring.await(cursor);
      start_product<panel_cols>(sum, scratch.operands.a[cursor.stage], first_row,
                                scratch.operands.b[cursor.stage], accumulates);
    };

    team.await_inputs();
    for (int number = place.first_tile; number < tiles_.count(); number += at_once_) {
      start(false);
      const OutputTile tile = tile_of(place, number);  // during the first product
      QUERN_UNROLL_BY(1)
      for (int steps = layer_of(place).share_of(steps_of(tile)); steps > 1; --steps) {
        const Cursor<stages> previous = cursor.advance();
        start(true);
        await_products<1>();
        leave(previous);
        if (defers_output && results.remain()) results.store_slice(problem_.c, staging);
      }
      if (defers_output) store_the_rest();
      const Epilogue<Backend, T> epilogue(problem_, problem_.batches[tile.batch], tile.part);
      const int row = static_cast<int>(tile.row) + warp * warp_rows;
      const void* bias = epilogue.bias_at(row, tile.col + lane * (Cols / warp_size));
      if (bias != nullptr) asm volatile("prefetch.global.L1 [%0];" ::"l"(bias));
      await_products<0>(sum);
      leave(cursor.advance());
      if (layers_ > 1 &&
          !scratch.layer_sums.add_up(sum, layer_of(place), scratch.mailboxes[warp], warp, lane))
        return;
      finish(sum, epilogue, row, static_cast<int>(tile.col), staging, results);
    }
    if (defers_output) store_the_rest();
  }

  /// Some columns of the sum, which leave through scratch unless they stay floats.
  struct Slice : WarpTile<T, slice_cols> {
    using Values = WarpTile<T, slice_cols>;
    using Values::store;

    __device__ __forceinline__ void store(const Matrix<T>& target) requires(stages_output) {
      staging.store(*this, target, this->lane());
    }

    Staging& staging;
  };

  /// It stores the sums, or leaves that to the `results`.
  __device__ __forceinline__ void finish(Sum& sum, const Epilogue<Backend, T>& epilogue, int row,
                                         int col, Staging& staging, Results& results) const {
    const auto output = epilogue.template output<T>(row, col);
    if (add_only_bias(sum, problem_, epilogue, row, col)) {
      if constexpr (defers_output) {
        results = {RoundedTile<T, Cols>(sum), output.data, static_cast<int>(output.rows),
                   static_cast<int>(output.cols), 0};
      } else if constexpr (stages_output) {
        staging.store(sum, output, lane_afresh());
      } else {
        sum.store(output);
      }
      return;
    }

    // The loop is not unrolled, so that the epilogue's code is there once.
    QUERN_UNROLL_BY(1)
    for (int first = 0; first < Cols; first += Slice::cols) {
      Slice slice{typename Slice::Values(sum.lane()), staging};
      QUERN_UNROLL
      for (int n = 0; n < Cols / Slice::cols; ++n) {
        if (n * Slice::cols != first) continue;
        slice.update(
            [&](float /*zero*/, int i, int j) { return sum(i, n * Slice::lane_cols + j); });
      }
      epilogue.finish(slice, row, col + first);
    }
    if (defers_output) results = {};  // which frees their registers for that
  }

  bool paired_;
  int layers_;
  Runs cluster_;  ///< of the teams
  TensorMap a_;
  TensorMap b_;
  OutputTiles tiles_;  ///< of a team or a pair
  Divisor inner_batches_;
  int at_once_;  ///< tiles
  MatmulProblem problem_;
};

}  // namespace quern::detail::hopper
