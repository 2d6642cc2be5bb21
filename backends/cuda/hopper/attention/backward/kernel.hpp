// Attention's backward pass on Hopper, without atomics: a team owns a block of queries in one
// launch, and a block of keys in the other. The queries' statistics are in the workspace already.
//
// The own tokens stay in scratch. The others stream through a ring, each stage of which has a
// producing warp of its own, and are read once for each block. A consumer has 64 of the own tokens
// as the rows of its products, and their gradients in its registers. For each step of the others,
//
//   s = q k^T,  dp = grad_out v^T,  p = exp(s - lse),  ds = p (dp - delta)
//   queries: grad_q += ds k        keys: grad_k += ds^T q,  grad_v += p^T grad_out
//
// One consumer's exponentials run during the other's products. A `General` kernel also takes a
// bias, a mask, a cap and dropout as the portable one does, and reads the first two during its
// products.
#pragma once

#include "backends/cuda/hopper/attention/backward/token_stage.hpp"
#include "core/ops/attention/backward/own_gradients.hpp"
#include "core/ops/attention/backward/pair_tile.hpp"

namespace quern::detail::hopper {

template <class T, AttentionTile Tile, Side Own, bool General>
class WarpgroupGradients {
  using Backend = cuda::Backend;
  using Pairs = WarpTile<T, Tile.keys>;
  using Gradients = OwnGradients<Backend, T, Tile, 1, Own, true>;
  using Band = TileBand<warp_rows, Tile.keys>;
  using OwnStage = TokenStage<Tile.queries, Tile.dim, Own>;
  using Stage = TokenStage<Tile.keys, Tile.dim, other(Own)>;
  static constexpr int consumers = Tile.queries / warpgroup_rows;
  static constexpr int stages =
      min(((226 << 10) / Tile.resident_teams - 512 - int{sizeof(OwnStage)}) / int{sizeof(Stage)},
          warpgroup_warps);

 public:
  static constexpr int threads = (1 + consumers) * warpgroup_size;
  static constexpr int resident_teams = Tile.resident_teams;

  struct Scratch {
    OwnStage own;
    Stage others[stages];
    TokenBlock block;
    StepRanges ranges[consumers * warpgroup_warps];
    int steps;
    Ring<1> own_ring;
    Ring<stages> ring;
    Barrier own_landed;
    Barrier landed[stages];
  };

  WarpgroupGradients(const AttentionBackwardProblem& problem,
                     const QueryStatistics<float>* statistics)
      : own_maps_(problem, Own, Tile.queries),
        other_maps_(problem, other(Own), Tile.keys),
        problem_(problem),
        blocks_(problem, Tile.queries),
        statistics_(statistics),
        scale_(static_cast<float>(problem.forward.scale)),
        group_(static_cast<int>(problem.forward.heads_per_key_head)),
        options_(pair_options_of(problem)) {}

  Index teams() const { return blocks_.count(); }

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team, Scratch& scratch) const {
    const auto place = blocks_.at(problem_.forward, team.rank(), lane_afresh());
    if (place.first >= place.sequence.slots[Own]) return;
    if (team.thread() == 0) {
      own_maps_.prefetch();
      other_maps_.prefetch();
      scratch.block = place.sequence.block(Own, place.head, place.first, Tile.queries);
      scratch.steps = StepRanges::count_of(scratch.block, Tile.keys);
      // Each lane of a producer announces what it has stored itself.
      scratch.own_ring.initialise(1, warp_size);
      scratch.ring.initialise(consumers * warpgroup_warps, warp_size);
      scratch.own_landed.initialise(1);
      for (Barrier& barrier : scratch.landed) barrier.initialise(1);
    }
    publish_barriers();
    take_roles<consumers, resident_teams, true>(
        team.thread(), [&](int warp) { produce(scratch, warp); },
        [&](int warp) { consume(scratch, warp); });
  }

 private:
  /// Of the other side, for each of the own.
  __device__ __forceinline__ int heads() const { return Own == key_side ? group_ : 1; }

  __device__ __forceinline__ void produce(Scratch& scratch, int warp) const {
    const TokenBlock& block = scratch.block;
    const auto corner = [&](Index head, Index row) {
      return Corner{
          0, static_cast<int>(row), {static_cast<int>(head), static_cast<int>(block.batch)}};
    };
    const int steps = scratch.steps;
    if (warp == warpgroup_warps - 1) {
      scratch.own.fill(problem_, own_maps_, statistics_, corner(block.head, block.row),
                       block.active, scratch.own_landed, 0);
      scratch.own_ring.full[0].arrive();
    }
    const int head = static_cast<int>(block.head);
    const int first_head = Own == key_side ? head * group_ : head / group_;
    Cursor<stages> place{warp};
    QUERN_UNROLL_BY(1)
    for (int n = warp; warp < stages && n < heads() * steps; n += stages, place.lap ^= 1) {
      const Index first = block.begin() + n % steps * Tile.keys;
      Barrier& full = scratch.ring.claim(place);
      scratch.others[warp].fill(problem_, other_maps_, statistics_,
                                corner(first_head + n / steps, block.other_row + first),
                                clamp_to(block.others - first, Tile.keys), scratch.landed[warp],
                                place.lap);
      full.arrive();
    }
  }

  __device__ __forceinline__ void consume(Scratch& scratch, int warp) const {
    const TokenBlock& block = scratch.block;
    const int first_row = warp / warpgroup_warps * warpgroup_rows;
    Gradients gradients(problem_, block, warp * warp_rows, 0, lane_afresh());
    Cursor<stages> place;
    StepRanges& ranges = scratch.ranges[warp];
    if (lane_afresh() == 0) ranges = StepRanges::of(block, first_row, warpgroup_rows, Tile.keys);
    __syncwarp();
    scratch.own_ring.await({});
    QUERN_UNROLL_BY(1)
    for (int head = 0; head < heads(); ++head) {
      const auto query_head = [&] { return block.head * heads() + head; };
      CompensatedSum<float> of_bias[Pairs::lane_rows];
      QUERN_UNROLL_BY(1)
      for (int step = 0; step < scratch.steps; ++step) {
        scratch.ring.await(place);
        if (ranges.meets(step)) {
          const Stage& others = scratch.others[place.stage];
          if constexpr (General) {
            const PairPlace at{block, query_head(), warp * warp_rows,
                               block.begin() + step * Tile.keys, ranges.is_inside(step)};
            add_general_step(scratch.own, others, at, gradients, of_bias);
          } else {
            add_step(scratch, others, warp, step, gradients);
          }
        }
        __syncwarp();
        scratch.ring.leave(place.advance(), lane_afresh());
        gradients.count_step();
      }
      if constexpr (General)
        gradients.store_bias(query_head(), [&](int i) { return of_bias[i].value(); });
    }
    gradients.store();
  }

  __device__ __forceinline__ void add_step(const Scratch& scratch, const Stage& others, int warp,
                                           int step, Gradients& gradients) const {
    Pairs weights(lane_afresh());
    Pairs terms(weights.lane());
    start_pairs(weights, terms, scratch.own, warp * warp_rows, others);

    const auto& table = statistics_in(scratch.own, others);
    const auto of_query = [&](const float* kind, int i, int j) {
      if constexpr (Own == query_side) return kind[warp * warp_rows + weights.row(i)];
      return Backend::load<2>(kind + weights.col(j / 2 * 2))[j % 2];
    };
    const bool is_plain = scratch.ranges[warp].is_inside(step) && !table.has_huge_scores;

    await_products<1>(weights);
    if (is_plain) [[likely]] {
      weights.update([&](float product, int i, int j) {
        return Backend::exp2(fmaf(product, scale_log2_of(scale_), of_query(table.offsets, i, j)));
      });
    } else {
      const Band band(scratch.block, warp * warp_rows, scratch.block.begin() + step * Tile.keys);
      weights.update([&](float product, int i, int j) {
        const float bias = masked(0.0F, band.has(weights.row(i), weights.col(j)));
        const PairFormula<Backend, float, false> pair({product, 0, bias, 1}, scale_);
        return pair.terms({of_query(table.maxima, i, j), of_query(table.normalisers, i, j), 0})
            .weight;
      });
    }
    await_products<0>(terms);
    terms.update([&](float grad_weight, int i, int j) {
      return weights(i, j) * (grad_weight - of_query(table.deltas, i, j));
    });
    add_terms(weights, terms, others, gradients);
  }

  __device__ __forceinline__ void add_general_step(const OwnStage& own, const Stage& others,
                                                   const PairPlace& place, Gradients& gradients,
                                                   CompensatedSum<float>* of_bias) const {
    PairTile<Backend, T, Tile, 1, Own> pairs(lane_afresh());
    start_pairs(pairs.products, pairs.grad_weights, own, place.first, others);
    const bool has_tokens = place.first < place.block.active;  // or else its products are zeros
    if (has_tokens) pairs.take_terms(problem_, place);
    await_products<0>(pairs.products, pairs.grad_weights);
    if (has_tokens) {
      const auto statistics = [&](int i, int col) {
        return statistics_in(own,
                             others)[Own == query_side ? place.first + pairs.biases.row(i) : col];
      };
      pairs.differentiate_after_terms(problem_, place, options_, scale_,
                                      [&](const PairPlace& /*place*/) { return statistics; });
      pairs.give_scores(problem_, place, of_bias, true);
    }
    add_terms(pairs.grad_weights, pairs.products, others, gradients);
  }

  /// Starts `s` and `dp` for the consumer that has the own token `first`.
  __device__ __forceinline__ static void start_pairs(Pairs& products, Pairs& grad_weights,
                                                     const OwnStage& own, int first,
                                                     const Stage& others) {
    const int first_row = first & -warpgroup_rows;
    start_product<Tile.dim>(products, own.vectors, first_row, others.vectors, false);
    start_product<Tile.dim>(grad_weights, own.values, first_row, others.values, false);
  }

  __device__ __forceinline__ static void add_terms(Pairs& weights, Pairs& terms,
                                                   const Stage& others, Gradients& gradients) {
    auto& of_vectors = gradients.of_vectors.ready_for(terms);
    const RoundedTile<T, Tile.keys> rounded_terms(terms);
    if constexpr (Gradients::has_values) {
      auto& of_values = gradients.of_values.ready_for(weights);
      const RoundedTile<T, Tile.keys> rounded_weights(weights);
      start_product(of_vectors, rounded_terms, others.vectors.transposed());
      start_product(of_values, rounded_weights, others.values.transposed());
      await_products<0>(of_vectors, of_values);
    } else {
      start_product(of_vectors, rounded_terms, others.vectors.transposed());
      await_products<0>(of_vectors);
    }
  }

  __device__ __forceinline__ static const auto& statistics_in(
      [[maybe_unused]] const OwnStage& own, [[maybe_unused]] const Stage& others) {
    if constexpr (Own == query_side) {
      return own.statistics;
    } else {
      return others.statistics;
    }
  }

  SideMaps own_maps_;
  SideMaps other_maps_;
  AttentionBackwardProblem problem_;
  TokenBlocks<Backend, Own> blocks_;
  const QueryStatistics<float>* statistics_;
  float scale_;
  int group_;  ///< query heads for each key head
  PairOptions options_;
};

}  // namespace quern::detail::hopper
