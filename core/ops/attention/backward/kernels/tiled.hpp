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

namespace quern::detail {

template <class Backend, class T, AttentionTile Tile, int Order, Side Own>
class TiledGradients {
  using Owner = TokenOwner<Backend, T, Tile, Order, Own, true>;
  using Statistics = QueryStatistics<RealOf<T>>;
  static constexpr int lanes = Backend::subgroup_width;
  static_assert(Tile.queries == Tile.subgroups * own_tokens);

 public:
  static constexpr int threads = Tile.subgroups * lanes;
  static constexpr int resident_teams = Tile.resident_teams;

  struct Scratch {
    SideTiles<Backend, T, own_tokens, Tile.dim, Order, Own> own[Tile.subgroups];
    SideTiles<Backend, T, Tile.keys, Tile.dim, Order, other(Own)> others[2];
    TokenBlock block;
    bool votes[Tile.subgroups];
  };

  /// `statistics` has room for those of all queries, or is null if the keys will not need them.
  TiledGradients(const AttentionBackwardProblem& problem, Statistics* statistics)
      : problem_(problem),
        blocks_(problem, Tile.queries),
        statistics_(statistics),
        dim_(static_cast<int>(problem.forward.widest_dim())) {}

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
    if (thread == 0)
      scratch.block = place.sequence.block(Own, place.head, place.first, Tile.queries);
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
      const auto fetch = [&](int buffer, Index first, int deep) {
        scratch.others[buffer].template stage<threads>(kernel.problem_, block.batch, head,
                                                       block.other_row + first, block.end() - first,
                                                       deep, team.thread_afresh());
        Backend::commit_staging();
      };
      int buffer = 0;
      for (Index first = block.begin(); first < block.end(); first += Tile.keys, buffer ^= 1) {
        const int thread = team.thread_afresh();
        const int own = thread / lanes * own_tokens;
        const bool meets = block.meets(own, own_tokens, first, Tile.keys);
        typename Owner::Pairs pairs(thread % lanes);
        // After all the slices, the one that this team sums comes once more.
        for (int deep = 0;; deep += Tile.dim) {
          const bool is_repeat = has_slices && deep >= kernel.dim_;
          if (has_slices || first == block.begin()) {
            team.barrier();
            if (!is_repeat) {
              scratch.own[thread / lanes].template stage<lanes>(
                  kernel.problem_, block.batch, block.head, block.row + own, block.active - own,
                  deep, thread % lanes);
            }
            fetch(buffer, first, is_repeat ? first_dim : deep);
          }
          Backend::template await_staging<0>();
          team.barrier();
          if (is_repeat) break;
          if (!has_slices && first + Tile.keys < block.end())
            fetch(buffer ^ 1, first + Tile.keys, 0);
          if (meets) pairs.add_products(scratch.own[thread / lanes], scratch.others[buffer]);
          if (!has_slices) break;
        }
        if (meets) visit(pairs, scratch.others[buffer], first);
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
};

}  // namespace quern::detail
