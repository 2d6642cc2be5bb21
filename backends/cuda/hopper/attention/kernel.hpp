// Fused attention on Hopper. A team stays on its multiprocessor and takes one block of queries
// after another. One warp keeps the copy engine filling rings of queries, keys and values. Each
// consumer has 64 of the queries, with their scores and output in its registers. Keys and values
// are read once for each block.
//
// The softmax of one tile of keys runs during two products: this consumer's own of the previous
// weights and values, and then those of the other consumers. They may take turns to start: the
// ping-pong of FlashAttention-3. Or each goes at its own pace, and passes over the keys that none
// of its queries sees. core/ops/attention/state.hpp has the recurrence.
#pragma once

#include <type_traits>

#include "backends/cuda/hopper/attention/bias_prefetch.hpp"
#include "backends/cuda/hopper/primitives/output_staging.hpp"
#include "backends/cuda/hopper/primitives/panel_tile.hpp"
#include "core/ops/attention/score_rules.hpp"
#include "core/ops/attention/stacks.hpp"
#include "core/ops/attention/state.hpp"

namespace quern::detail::hopper {

struct WarpgroupTile {
  int queries;
  int keys;
  int dim;
  int stages = 2;  ///< of keys, and of values
  int query_stages = 2;
  ScoreOptions options = ScoreOptions::none;
  bool takes_turns = true;
};

/// Unless it `Carries`, no sequence has more than `carry_period` keys, and those are in one part.
template <class T, WarpgroupTile Tile, bool Carries>
class WarpgroupAttention {
  using Backend = cuda::Backend;
  static constexpr int consumers = Tile.queries / warpgroup_rows;
  static constexpr int warps = consumers * warpgroup_warps;
  using Queries = PanelTile<Tile.queries, Tile.dim, Contiguous::depth>;
  using Keys = PanelTile<Tile.keys, Tile.dim, Contiguous::depth>;
  using Values = PanelTile<Tile.dim, Tile.keys, Contiguous::outer>;
  using Block = QueryBlock<int>;
  static constexpr bool is_general = Tile.options != ScoreOptions::none;
  static constexpr bool has_only_terms = Tile.options == ScoreOptions::terms;
  static constexpr bool prefetches_bias =
      has_only_terms || (Tile.options == ScoreOptions::all && Tile.dim <= 128);
  using Prefetch =
      std::conditional_t<prefetches_bias, BiasPrefetch<Tile.keys, has_only_terms>, NoPrefetch>;
  using Rules = ScoreRules<Backend, T, Block, Tile.options, Prefetch>;
  using State = AttentionState<Backend, T, WarpTile<T, Tile.dim>, Rules>;
  static constexpr bool shelves_block = is_general || !Tile.takes_turns;
  static constexpr int carry_period = keys_between_carries<Backend, T>({});

 public:
  static constexpr int threads = (1 + consumers) * warpgroup_size;
  static constexpr int resident_teams = 1;
  static constexpr bool starts_early = true;

  struct Scratch {
    Queries queries[Tile.query_stages];
    Keys keys[Tile.stages];
    Values values[Tile.stages];
    OutputStaging<T> stagings[warps];
    std::conditional_t<prefetches_bias, BiasScratch<Tile.keys>, NoPrefetch> prefetches[warps];
    Block blocks[warps];  ///< here they leave the registers to the general options
    CarriedWeight<float> carried[warps][warp_rows];
    Ring<Tile.query_stages> query_ring;
    Ring<Tile.stages> key_ring;
    Ring<Tile.stages> value_ring;
    Barrier last_values;
  };

  /// Under a causal mask a team takes two blocks at a time, whose work adds up to the same for all.
  /// Lengths are not known here, so unless the blocks are many enough to even out, each then has a
  /// team of its own, which the device deals out as others end.
  WarpgroupAttention(const AttentionProblem& problem, int processors)
      : q_(stack_of(problem, 0), Tile.queries),
        k_(stack_of(problem, 1), Tile.keys),
        v_(stack_of(problem, 2), Tile.keys),
        terms_(problem),
        problem_(problem),
        blocks_(problem) {
    const Index count = blocks_.count();
    const bool stays = !problem.has_lengths() || count > 32 * processors;
    const bool is_triangle = problem.band.right < problem.k.first.rows;
    at_a_time_ = stays && is_triangle && count > processors ? 2 : 1;
    teams_ = static_cast<int>(stays ? min(divide_up(count, at_a_time_), processors) : count);
  }

  Index teams() const { return teams_; }
  Footprints inputs() const { return problem_.inputs(); }

  static_assert(sizeof(Scratch) <= 227 << 10);

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team, Scratch& scratch) const {
    if (team.thread() == 0) {
      q_.prefetch();
      k_.prefetch();
      v_.prefetch();
      scratch.query_ring.initialise(warps);
      scratch.key_ring.initialise(warps);
      scratch.value_ring.initialise(warps);
      scratch.last_values.initialise(1);
    }
    publish_barriers();
    team.await_inputs();
    const int rank = static_cast<int>(team.rank());
    take_roles<consumers, resident_teams, is_general>(
        team.thread(), [&] { produce(scratch, rank); },
        [&](int warp) { consume(scratch, rank, warp); });
  }

 private:
  __device__ __forceinline__ bool is_split() const { return Carries && problem_.key_parts > 1; }

  /// Calls `visit(block, begin, end)` for each of a team's blocks, with the keys that it sees.
  template <class Visit>
  __device__ __forceinline__ void for_each_block(int rank, const Visit& visit) const {
    const int count = static_cast<int>(blocks_.count());
    for (int number = rank * at_a_time_; number < count;) {
      const Block block = blocks_.at(problem_, number, lane_afresh(), at_a_time_ == 2);
      if (block.queries > 0) visit(block, block.first_key(), block.end_of_keys(block.queries));
      if ((++number & (at_a_time_ - 1)) == 0) number += (teams_ - 1) * at_a_time_;
    }
  }

  __device__ __forceinline__ void produce(Scratch& scratch, int rank) const {
    const int lane = lane_afresh();
    const auto fetch = [&](auto& tile, const TensorMap& map, const Corner& corner, Barrier& full) {
      if (lane != 0) return;
      full.arrive_and_expect(sizeof tile);
      tile.fill(map, corner, full);
    };
    Cursor<Tile.query_stages> query_place;
    Cursor<Tile.stages> place;
    Cursor<1> last_place;
    for_each_block(rank, [&](const Block& block, int begin, int end) {
      if (begin >= end) return;
      fetch(scratch.queries[query_place.stage], q_, {0, block.query_row, {block.head, block.batch}},
            scratch.query_ring.claim(query_place));
      query_place.advance();

      const int key_head = blocks_.key_head_of(block);
      QUERN_UNROLL_BY(1)
      for (int key = begin; key < end; key += Tile.keys, place.advance()) {
        const Corner corner{0, block.key_row + key, {key_head, block.batch}};
        fetch(scratch.keys[place.stage], k_, corner, scratch.key_ring.claim(place));

        // Values beyond a length may be NaN, which a weight of zero would not remove.
        const bool may_end_early = problem_.has_lengths() || is_split();
        const bool overshoots = may_end_early && key + Tile.keys > block.keys;
        Values& values = scratch.values[place.stage];
        Barrier& full = scratch.value_ring.claim(place);
        fetch(values, v_, corner, overshoots ? scratch.last_values : full);
        if (overshoots) {
          scratch.last_values.wait(last_place.advance().lap);
          values.clear_from(block.keys - key, lane);
          if (lane == 0) full.arrive();
        }
        __syncwarp();
      }
    });
  }

  __device__ __forceinline__ void consume(Scratch& scratch, int rank, int warp) const {
    const int lane = lane_afresh();
    int first_row = warp / warpgroup_warps * warpgroup_rows;
    const PingPong<Tile.takes_turns ? consumers : 1> ping_pong(warp / warpgroup_warps);
    WarpTile<T, Tile.keys> scores(lane);
    Cursor<Tile.query_stages> query_place;
    Cursor<Tile.stages> place;

    const auto start_scores = [&] {
      scratch.key_ring.await(place);
      ping_pong.wait();
      start_product<Tile.dim>(scores, scratch.queries[query_place.stage],
                              is_general ? Backend::afresh(first_row) : first_row,
                              scratch.keys[place.stage], false);
    };
    const auto attend = [&](State& state, const Rules& rules, int begin, int end) {
      const auto carry = [&](bool is_last) {
        const auto into = [&](const auto& means) {
          state.carry(scratch.carried[Backend::afresh(warp)], means, lane_afresh(), is_last);
        };
        if (is_split()) return into(rules.template rows_in<float>(problem_.out));
        into(rules.template rows_in<T>(problem_.out));
      };
      const bool is_long = Carries && end - begin > carry_period;
      if (is_long) state.start_carrying(scratch.carried[warp]);
      scratch.query_ring.await(query_place);
      start_scores();
      ping_pong.pass();
      await_products<0>(scores);
      scratch.key_ring.leave(place, lane);
      state.update_max(scores, begin);
      state.exponentiate(scores, begin);
      RoundedTile<T, Tile.keys> weights(scores);
      scratch.value_ring.await(place);

      const auto step = [&](int key) {
        const Cursor<Tile.stages> previous = place.advance();
        start_scores();
        start_product(state.output(), weights, scratch.values[previous.stage]);
        ping_pong.pass();

        await_products<1>(scores);
        scratch.key_ring.leave(place, lane);
        state.update_max(scores, key);
        state.exponentiate(scores, key);
        // This loop also keeps the compiler from moving the next wait above the softmax.
        scratch.value_ring.await(place);

        await_products<0>(state.output(), scores);
        scratch.value_ring.leave(previous, lane);
        weights = RoundedTile<T, Tile.keys>(scores);
        state.rescale();
      };
      QUERN_UNROLL_BY(1)
      for (int key = begin + Tile.keys; key < end;) {
        if constexpr (Carries) {
          QUERN_UNROLL_BY(1)
          do {
            step(key);
            key += Tile.keys;
          } while (key < end && !ends_a_period<carry_period, Tile.keys>(key));
          if (is_long && key < end) [[unlikely]] {
            carry(false);
          }
        } else {
          step(key);
          key += Tile.keys;
        }
      }
      scratch.query_ring.leave(query_place.advance(), lane);

      start_product(state.output(), weights, scratch.values[place.stage]);
      await_products<0>(state.output());
      scratch.value_ring.leave(place.advance(), lane);
      if (is_long) [[unlikely]] {
        carry(true);
      }
    };

    const auto pass_over = [&](int begin, int end) {
      if constexpr (!Tile.takes_turns) {
        QUERN_UNROLL_BY(1)
        for (int key = begin; key < end; key += Tile.keys, place.advance()) {
          scratch.key_ring.await(place);
          scratch.key_ring.leave(place, lane);
          scratch.value_ring.await(place);
          scratch.value_ring.leave(place, lane);
          __syncwarp();
        }
      }
    };
    const auto prefetch_for = [&](const Block& block, int first_query, int begin, int end) {
      if constexpr (prefetches_bias) {
        return Prefetch(scratch.prefetches[warp], terms_, block, first_query, begin, end);
      } else {
        return NoPrefetch{};
      }
    };
    for_each_block(rank, [&](const Block& block, int begin, int end) {
      if constexpr (shelves_block) {
        __syncwarp();
        if (lane == 0) scratch.blocks[warp] = block;
        __syncwarp();
      }
      int own_begin = begin;
      int own_end = end;
      if constexpr (!Tile.takes_turns) {
        // Under a causal mask, whoever had the most keys has the fewest next.
        first_row = Tile.queries - warpgroup_rows - first_row;
        own_begin += max(block.low + first_row - begin, 0) / Tile.keys * Tile.keys;
        own_end = block.end_of_keys(min(first_row + warpgroup_rows, block.queries));
        if (first_row >= block.queries || own_begin >= own_end) own_begin = own_end = end;
      }
      const int first_query = first_row + warp % warpgroup_warps * warp_rows;
      const Rules rules(problem_, shelves_block ? scratch.blocks[warp] : block, first_query,
                        prefetch_for(block, first_query, own_begin, own_end));
      State state(rules, lane);
      pass_over(begin, own_begin);
      if (own_begin < own_end) {
        attend(state, rules, own_begin, own_end);
        pass_over(own_begin + ((own_end - own_begin + Tile.keys - 1) & -Tile.keys), end);
      } else if (!Tile.takes_turns && begin < end) {
        scratch.query_ring.await(query_place);
        scratch.query_ring.leave(query_place.advance(), lane);
        __syncwarp();
      }
      if (!Tile.takes_turns && first_row >= block.queries) return;
      state.finish();
      if (is_split()) return state.output().store(rules.template rows_in<float>(problem_.out));
      scratch.stagings[Backend::afresh(warp)].store(
          state.output(), rules.template rows_in<T>(problem_.out), lane_afresh());
    });
  }

  TensorMap q_;
  TensorMap k_;
  TensorMap v_;
  PrefetchedTerms terms_;
  AttentionProblem problem_;
  QueryBlocks<Backend, Tile.queries, int, Carries> blocks_;
  int at_a_time_;
  int teams_;
};

}  // namespace quern::detail::hopper
