// Float matrix product on Hopper's 16-bit matrix units, by `ThreeTerms`. A team stays on its
// multiprocessor and takes one square output tile after another. A warpgroup for each operand loads
// it a stage ahead, splits it, and keeps a ring of stages filled, on into the next tile. Each
// consumer has 64 rows of the tile in its registers twice: as the sum of one stage's products, and
// as the total. They take turns, so that one adds while the other multiplies. Each operand is read
// once for each tile of the other, in any order and with any strides, and is never copied.
#pragma once

#include "backends/cuda/hopper/matmul/bias.hpp"
#include "backends/cuda/hopper/matmul/layer_sums.hpp"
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
  using EntrySlab = SumSlab<Backend, float, warp_rows / 2, Edge>;

  struct Operands {
    A a;
    B b;
  };

 public:
  static constexpr int threads = (producing_warps + warps) * warp_size;
  static constexpr int resident_teams = 1;
  static constexpr bool starts_early = true;

  /// It leaves the first cache room for the loads that are under way.
  struct Scratch {
    union {
      Operands operands;
      LayerSums<Sum, warps> layer_sums;
    };
    EntrySlab slabs[warps];
    Ring<stages> ring;
    Mailbox mailboxes[warps];
  };

  ThreeTermMatmul(const MatmulProblem& problem, int layers, int processors)
      : tiles_(problem, Edge, Edge),
        at_once_(static_cast<int>(layers > 1 ? tiles_.count() : min(tiles_.count(), processors))),
        layers_(layers),
        steps_(static_cast<int>(divide_up(problem.depth_of(0), Index{depth} * layers))),
        problem_(problem) {}

  Index teams() const { return at_once_ * layers_.length(); }
  TeamShape shape() const { return {threads, sizeof(Scratch), static_cast<int>(layers_.length())}; }
  Footprints inputs() const { return problem_.inputs(); }

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team, Scratch& scratch) const {
    if (team.thread() == 0) scratch.ring.initialise(warps, producing_warps);
    publish_barriers();
    const int warp = warp_of(team.thread());
    const auto rank = [&] { return static_cast<int>(team.rank_afresh()); };
    if (warp < producing_warps) {
      if constexpr (consumers > 1) give_registers_down_to<88>();
      if (warp < warpgroup_warps) {
        produce<0>(team, scratch.operands.a, scratch.ring, rank());
      } else {
        produce<1>(team, scratch.operands.b, scratch.ring, rank());
      }
    } else {
      if constexpr (consumers > 1) take_registers_up_to<168>();
      team.await_inputs();
      consume(team, scratch, warp - producing_warps);
    }
  }

 private:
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
    int number = layers_[rank].run - at_once_;
    typename Terms::Share loaded;
    const auto load_next = [&] {
      if (steps_left-- == 0) {
        number += at_once_;
        steps_left = steps_ - 1;
        rows_left = 0;
        if (number < tiles_.count()) {
          const OutputTile tile = tiles_.at(number);
          const Index row = (Operand == 0 ? tile.row : tile.col) + Terms::outer_of(thread);
          const int layer = layers_[static_cast<int>(team.rank_afresh())].place;
          const int deep = layer * steps_ * depth + Terms::depth_of(thread);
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

  template <class Team>
  __device__ __forceinline__ void consume(const Team& team, Scratch& scratch, int warp) const {
    const auto in_cluster = [&] { return layers_[static_cast<int>(team.rank_afresh())]; };
    const int consumer = warp / warpgroup_warps;
    const PingPong<consumers> ping_pong(consumer);
    Cursor<stages> place;
    QUERN_UNROLL_BY(1)
    for (int number = in_cluster().run; number < tiles_.count(); number += at_once_) {
      Sum total(0);
      Sum block(0);
      QUERN_UNROLL_BY(1)
      for (int left = steps_; left > 0; --left) {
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
      const Layer layer{in_cluster().place, static_cast<int>(layers_.length())};
      if (layer.count > 1 &&
          !scratch.layer_sums.add_up(own, layer, scratch.mailboxes[warp], warp, own.lane()))
        return;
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
              block, scratch.operands.a.descriptor(stage, left, first_row, deep),
              scratch.operands.b.descriptor(stage, right, 0, deep), accumulates);
        }
      });
    });
  }

  __device__ __forceinline__ void finish(Sum& total, EntrySlab& slab, int number, int warp) const {
    OutputTile corner = tiles_.at(number);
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
    for (int first = 0; first < warp_rows;
         first += EntrySlab::rows, corner.row += EntrySlab::rows) {
      __syncwarp();
      slab.template put<false>(total, -first, 0);
      if (!are_finite) slab.repair(total, -first, 0, problem_, corner);
      __syncwarp();
      slab.template finish<warp_size>(problem_, corner, total.lane());
    }
    __syncwarp();
  }

  OutputTiles tiles_;
  int at_once_;  ///< tiles
  Runs layers_;  ///< of the teams
  int steps_;    ///< of each, whose stages are zeros where the depth ends sooner
  MatmulProblem problem_;
};

}  // namespace quern::detail::hopper
