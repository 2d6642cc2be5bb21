// FlashAttention's backward pass without atomics, in two launches: a team owns a block of queries
// in the first, and a block of keys in the second. owner.hpp has the recurrence.
//
// The own tokens stay in scratch, and the others stream past through two buffers. So the others are
// read once for each block, and not at all where they are hidden. The queries leave their
// statistics in the workspace for the keys.
//
// If the tile is `sliced`, the head dimensions may exceed it. Products then add up over slices of
// both sides, and each slice of the gradients has a team of its own.
#pragma once

#include "core/ops/attention/backward/kernels/owner.hpp"
#include "core/ops/attention/backward/kernels/side_tiles.hpp"

namespace quern::detail {

template <class Backend, class T, AttentionTile Tile, int Order, Side Own>
class TiledGradients {
  using Owner = TokenOwner<Backend, T, Tile, Order, Own>;
  using Others = SideTiles<Backend, T, Tile.keys, Tile.dim, Order, other(Own)>;
  using Statistics = QueryStatistics<RealOf<T>>;
  static constexpr int lanes = Backend::subgroup_width;
  static_assert(Tile.queries == Tile.subgroups * own_tokens);

 public:
  static constexpr int threads = Tile.subgroups * lanes;
  static constexpr int resident_teams =
      Tile.resident_teams + (Own == query_side && Tile.has_lean_queries ? 1 : 0);

  struct Scratch {
    SideTiles<Backend, T, own_tokens, Tile.dim, Order, Own> own[Tile.subgroups];
    Others others[2];
    TokenBlock block;
    StepRanges ranges[Tile.subgroups];
    Index begin;  ///< of the block's steps
    int steps;
    int whole_steps;  ///< the first ones, which are staged with no guard
    bool votes[Tile.subgroups];
  };

  /// `statistics` has room for those of all queries, or is null if the keys will not need them.
  TiledGradients(const AttentionBackwardProblem& problem, Statistics* statistics)
      : problem_(problem),
        blocks_(problem, Tile.queries),
        statistics_(statistics),
        dim_(static_cast<int>(problem.forward.widest_dim())),
        is_regular_(dim_ == Tile.dim && Others::are_regular(problem)) {}

  Index teams() const { return blocks_.count() * divide_up(dim_, Tile.dim); }
  double work() const { return problem_.pairs() * Order * max(dim_, Tile.dim) / 2; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    Index rank = team.rank();
    const int first_dim =
        Tile.sliced ? static_cast<int>(divmod(rank, divide_up(dim_, Tile.dim))) * Tile.dim : 0;
    const auto place = blocks_.at(problem_.forward, rank, thread % lanes);
    if (place.first >= place.sequence.slots[Own]) return;
    if (thread % lanes == 0)
      plan_steps(scratch, place.sequence.block(Own, place.head, place.first, Tile.queries),
                 thread / lanes);
    team.barrier();

    const TokenBlock& block = scratch.block;
    const Owner owner(problem_, block, thread / lanes * own_tokens, first_dim, thread % lanes);
    const Walk<Team> walk{*this, team, scratch, first_dim};
    if constexpr (Own == query_side) {
      const Index number = problem_.number_of(block.batch, block.head, block.row);
      owner.differentiate_queries(walk, statistics_ == nullptr ? nullptr : statistics_ + number);
    } else {
      owner.differentiate_keys(walk, [&](Index head) {
        return statistics_ + problem_.number_of(block.batch, head, block.other_row);
      });
    }
  }

 private:
  QUERN_INLINE void plan_steps(Scratch& scratch, const TokenBlock& block, int subgroup) const {
    scratch.ranges[subgroup] = StepRanges::of(block, subgroup * own_tokens, own_tokens, Tile.keys);
    if (subgroup > 0) return;
    scratch.block = block;
    scratch.begin = block.begin();
    scratch.steps = StepRanges::count_of(block, Tile.keys);
    scratch.whole_steps =
        is_regular_ ? clamp_to((block.end() - block.begin()) / Tile.keys, scratch.steps) : 0;
  }

  template <class Team>
  struct Walk {
    QUERN_INLINE bool any(bool holds) const {
      const int thread = team.thread();
      holds = Backend::any(holds);
      if (thread % lanes == 0) scratch.votes[thread / lanes] = holds;
      team.barrier();
      for (const bool vote : scratch.votes) holds |= vote;
      return holds;
    }

    template <class Visit>
    QUERN_INLINE void operator()(Index query_head, const Visit& visit) const {
      const TokenBlock& block = scratch.block;
      const bool has_slices = Tile.sliced && kernel.dim_ > Tile.dim;
      const Index head =
          Own == key_side ? query_head : query_head / kernel.problem_.forward.heads_per_key_head;
      const auto first_of = [&](int step) { return scratch.begin + Index{step} * Tile.keys; };
      const auto fetch = [&](int step, int deep) {
        Others& others = scratch.others[step % 2];
        const Index row = block.other_row + first_of(step);
        if (step < scratch.whole_steps) {
          others.template stage_whole<threads>(kernel.problem_, block.batch, head, row,
                                               team.thread_afresh());
        } else {
          others.template stage<threads>(kernel.problem_, block.batch, head, row,
                                         block.end() - first_of(step), deep, team.thread_afresh());
        }
        Backend::commit_staging();
      };
      QUERN_UNROLL_BY(1)
      for (int step = 0; step < scratch.steps; ++step) {
        const int thread = team.thread_afresh();
        const int own = thread / lanes * own_tokens;
        const StepRanges ranges = scratch.ranges[thread / lanes];
        typename Owner::Pairs pairs(thread % lanes);
        // After all the slices, the one that this team sums comes once more.
        for (int deep = 0;; deep += Tile.dim) {
          const bool is_repeat = has_slices && deep >= kernel.dim_;
          if (has_slices || step == 0) [[unlikely]] {
            team.barrier();
            if (!is_repeat) {
              scratch.own[thread / lanes].template stage<lanes>(
                  kernel.problem_, block.batch, block.head, block.row + own, block.active - own,
                  deep, thread % lanes);
            }
            fetch(step, is_repeat ? first_dim : deep);
          }
          Backend::template await_staging<0>();
          team.barrier();
          if (is_repeat) break;
          if (!has_slices && step + 1 < scratch.steps) fetch(step + 1, 0);
          if (ranges.meets(step))
            pairs.add_products(scratch.own[thread / lanes], scratch.others[step % 2]);
          if (!has_slices) break;
        }
        if (ranges.meets(step)) {
          visit(pairs, scratch.others[step % 2],
                PairPlace{block, query_head, own, first_of(step), ranges.is_inside(step)});
        }
      }
    }

    const TiledGradients& kernel;
    const Team& team;
    Scratch& scratch;
    int first_dim;
  };

  AttentionBackwardProblem problem_;
  TokenBlocks<Backend, Own> blocks_;
  Statistics* statistics_;
  int dim_;
  bool is_regular_;
};

}  // namespace quern::detail
