// Float matrix product on Hopper's 16-bit matrix units, by `ThreeTerms`. A team stays on its
// multiprocessor and takes one square output tile after another. A warpgroup for each operand loads
// it a stage ahead, splits it, and keeps a ring of stages filled, on into the next tile. Each
// consumer has 64 rows of the tile in its registers twice: as the sum of one stage's products, and
// as the total. They take turns, so that one adds while the other multiplies. Each operand is read
// once for each tile of the other, in any order and with any strides, and is never copied.
#pragma once

#include "backends/cuda/hopper/matmul/bias.hpp"
#include "backends/cuda/hopper/matmul/term_ring.hpp"
#include "backends/cuda/hopper/primitives/wgmma.hpp"
#include "core/ops/matmul/sum_slab.hpp"

namespace quern::detail::hopper {

template <int Edge, Contiguous AOrder, Contiguous BOrder>
class ThreeTermMatmul {
  using Backend = cuda::Backend;
  static constexpr int depth = 4096 / Edge;
  static constexpr int stages = 3;
  static constexpr int producing_warps = 2 * warpgroup_warps;
  static constexpr int consumers = Edge / warpgroup_rows;
  static constexpr int warps = consumers * warpgroup_warps;
  using A = TermRing<Edge, depth, stages, AOrder>;
  using B = TermRing<Edge, depth, stages, BOrder>;
  using Sum = WarpTile<bfloat16, Edge>;
  using Slab = SumSlab<Backend, float, warp_rows / 2, Edge>;

 public:
  static constexpr int threads = (producing_warps + warps) * warp_size;
  static constexpr int resident_teams = 1;
  static constexpr bool starts_early = true;

  /// It leaves the first cache room for the loads that are under way.
  struct Scratch {
    A a;
    B b;
    Slab slabs[warps];
    Ring<stages> ring;
  };

  ThreeTermMatmul(const MatmulProblem& problem, int processors)
      : tiles_(problem, Edge, Edge),
        teams_(static_cast<int>(min(tiles_.count(), processors))),
        problem_(problem) {}

  Index teams() const { return teams_; }

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team, Scratch& scratch) const {
    if (team.thread() == 0) scratch.ring.initialise(warps, producing_warps);
    publish_barriers();
    const int warp = warp_of(team.thread());
    const auto rank = [&] { return static_cast<int>(team.rank_afresh()); };
    if (warp < producing_warps) {
      if constexpr (consumers > 1) give_registers_down_to<88>();
      if (warp < warpgroup_warps) {
        produce<0>(team, scratch.a, scratch.ring, rank());
      } else {
        produce<1>(team, scratch.b, scratch.ring, rank());
      }
    } else {
      if constexpr (consumers > 1) take_registers_up_to<168>();
      team.await_inputs();
      consume(scratch, rank(), warp - producing_warps);
    }
  }

 private:
  /// Every tile has so many, and its stages are zeros where a last part ends sooner.
  __device__ __forceinline__ int steps() const {
    return (static_cast<int>(problem_.depth_of(0)) + depth - 1) / depth;
  }

  template <int Operand, class Team, class Terms>
  __device__ __forceinline__ void produce(const Team& team, Terms& terms, Ring<stages>& ring,
                                          int rank) const {
    const Matrix<const void>& operand = Operand == 0 ? problem_.a : problem_.b;
    const auto thread = static_cast<int>(threadIdx.x % warpgroup_size);

    // Of this thread's share of the next stage.
    const float* first = nullptr;
    int rows_left = 0;
    int depth_left = 0;
    int steps_left = 0;
    int number = rank - teams_;
    typename Terms::Share loaded;
    const auto load_next = [&] {
      if (steps_left-- == 0) {
        number += teams_;
        steps_left = steps() - 1;
        rows_left = 0;
        if (number < tiles_.count()) {
          const OutputTile tile = tiles_[number];
          const Index row = (Operand == 0 ? tile.row : tile.col) + Terms::outer_of(thread);
          const int deep = Terms::depth_of(thread);
          const auto whole = operand.as<const float>(problem_.batches[tile.batch][Operand]);
          first = whole.from(row, problem_.start_of(tile.part) + deep).data;
          rows_left = static_cast<int>(operand.rows - row);
          depth_left = static_cast<int>(problem_.depth_of(tile.part)) - deep;
          team.await_inputs();
        }
      }
      Terms::load(loaded, operand, first, rows_left, depth_left);
      first += depth * operand.col_stride;
      depth_left -= depth;
    };

    load_next();
    QUERN_UNROLL_BY(1)
    for (Cursor<stages> place; number < tiles_.count(); place.advance()) {
      typename Terms::Share scaled;
      Terms::scale(scaled, loaded);
      load_next();
      Barrier& full = ring.claim(place);
      terms.put(scaled, place.stage, thread);
      __syncwarp();
      if (thread % warp_size == 0) full.arrive();
    }
  }

  __device__ __forceinline__ void consume(Scratch& scratch, int rank, int warp) const {
    const int consumer = warp / warpgroup_warps;
    const PingPong<consumers> ping_pong(consumer);
    Cursor<stages> place;
    QUERN_UNROLL_BY(1)
    for (int number = rank; number < tiles_.count(); number += teams_) {
      Sum total(0);
      Sum block(0);
      QUERN_UNROLL_BY(1)
      for (int left = steps(); left > 0; --left) {
        scratch.ring.await(place);
        fence_async_proxy();  // in a producer, it would wait for the loads under way
        ping_pong.wait();
        start_products(block, scratch, place.stage, consumer * warpgroup_rows);
        ping_pong.pass();
        await_products<0>(block);
        scratch.ring.leave(place.advance(), lane_afresh());
        total.update(
            [&](float sum, int i, int j) { return ThreeTerms::add<Backend>(sum, block(i, j)); });
      }
      Sum own(lane_afresh());  // which has so taken no register
      own.update([&](float /*zero*/, int i, int j) { return total(i, j); });
      finish(own, scratch.slabs[warp], number, warp);
    }
  }

  __device__ __forceinline__ static void start_products(Sum& block, const Scratch& scratch,
                                                        int stage, int first_row) {
    bool accumulates = false;
    start_batch(block, [&] {
      ThreeTerms::for_each_product([&](int left, int right) {
        QUERN_UNROLL
        for (int deep = 0; deep < depth; deep += wgmma_depth, accumulates = true) {
          Wgmma<bfloat16, Edge>::template run<!A::along_depth, !B::along_depth>(
              block, scratch.a.descriptor(stage, left, first_row, deep),
              scratch.b.descriptor(stage, right, 0, deep), accumulates);
        }
      });
    });
  }

  __device__ __forceinline__ void finish(Sum& total, Slab& slab, int number, int warp) const {
    OutputTile corner = tiles_[number];
    corner.row += warp * warp_rows;
    // A row's lanes fill whole sectors, if the rows start on them.
    const Epilogue<Backend, float> epilogue(problem_, problem_.batches[corner.batch], corner.part);
    const auto output = epilogue.output<float>(corner.row, corner.col);
    const bool are_finite = !Backend::any(!total.are_finite());
    if (are_finite && has_packed_rows<4>(output) && output.cols % 2 == 0 &&
        add_only_bias(total, problem_, epilogue, static_cast<int>(corner.row),
                      static_cast<int>(corner.col))) {
      return total.store(output);
    }
    QUERN_UNROLL_BY(1)
    for (int first = 0; first < warp_rows; first += Slab::rows, corner.row += Slab::rows) {
      __syncwarp();
      slab.template put<false>(total, -first, 0);
      if (!are_finite) slab.repair(total, -first, 0, problem_, corner);
      __syncwarp();
      slab.template finish<warp_size>(problem_, corner, total.lane());
    }
    __syncwarp();
  }

  OutputTiles tiles_;
  int teams_;
  MatmulProblem problem_;
};

}  // namespace quern::detail::hopper
