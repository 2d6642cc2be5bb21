// The backward pass of short sequences in one launch. A team owns one head of a whole sequence, and
// has a subgroup for every 16 tokens. All operands come into scratch once. Each subgroup then
// takes its queries, and after a barrier its keys, as owner.hpp has it. The statistics stay in
// scratch, so there is no workspace.
#pragma once

#include "core/base/team.hpp"
#include "core/ops/attention/backward/kernels/owner.hpp"

namespace quern::detail {

template <class Backend, class T, AttentionTile Tile, int Order>
class WholeGradients {
  template <Side Own>
  using Owner = TokenOwner<Backend, T, Tile, Order, Own, false>;
  static constexpr int lanes = Backend::subgroup_width;
  static_assert(Tile.queries == Tile.subgroups * own_tokens && Tile.keys == own_tokens);

  /// What a subgroup stages.
  struct Share {
    template <Side Of>
    QUERN_INLINE const auto& of() const {
      if constexpr (Of == query_side) {
        return queries;
      } else {
        return keys;
      }
    }

    SideTiles<Backend, T, own_tokens, Tile.dim, Order, query_side> queries;
    SideTiles<Backend, T, own_tokens, Tile.dim, Order, key_side> keys;
  };

 public:
  static constexpr int threads = Tile.subgroups * lanes;
  static constexpr int resident_teams = Tile.resident_teams;

  /// The other subgroups' shares follow.
  struct Scratch {
    TokenBlock blocks[2];
    QueryStatistics<RealOf<T>> statistics[Tile.queries];
    Share first;
  };

  explicit WholeGradients(const AttentionBackwardProblem& problem) : problem_(problem) {}

  /// Apart from its scratch.
  bool holds_problem() const {
    const AttentionProblem& forward = problem_.forward;
    return !forward.q_offsets && forward.heads_per_key_head == 1 && subgroups() <= Tile.subgroups &&
           forward.widest_dim() <= Tile.dim;
  }

  Index teams() const { return problem_.forward.sequences * problem_.forward.heads; }
  double work() const { return problem_.pairs() * Order * Tile.dim; }
  TeamShape shape() const {
    return {static_cast<int>(subgroups()) * lanes,
            Index{sizeof(Scratch)} + (subgroups() - 1) * Index{sizeof(Share)}};
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int lane = team.thread() % lanes;
    const int subgroup = team.thread() / lanes;
    const int own = subgroup * own_tokens;
    Index batch = team.rank();
    const Index head = divmod(batch, problem_.forward.heads);
    const Sequence sequence(problem_.forward, batch);
    Share& share = (&scratch.first)[subgroup];
    share.queries.template stage<lanes>(problem_, batch, head, own,
                                        sequence.slots[query_side] - own, 0, lane);
    share.keys.template stage<lanes>(problem_, batch, head, own, sequence.keys - own, 0, lane);
    Backend::commit_staging();
    if (team.thread() == 0) {
      scratch.blocks[query_side] = sequence.block(query_side, head, 0, Tile.queries);
      scratch.blocks[key_side] = sequence.block(key_side, head, 0, Tile.queries);
    }
    Backend::template await_staging<0>();
    team.barrier();

    Owner<query_side>(problem_, scratch.blocks[query_side], own, 0, lane)
        .differentiate_queries(Walk<query_side>{scratch, subgroup, lane}, scratch.statistics);
    if (!problem_.sides[key_side].is_wanted()) return;
    team.barrier();
    Owner<key_side>(problem_, scratch.blocks[key_side], own, 0, Backend::afresh(lane))
        .differentiate_keys(Walk<key_side>{scratch, subgroup, Backend::afresh(lane)},
                            [&](Index /*head*/) { return scratch.statistics; });
  }

 private:
  template <Side Own>
  struct Walk {
    QUERN_INLINE static bool any(bool holds) { return Backend::any(holds); }

    template <class Visit>
    QUERN_INLINE void operator()(Index /*query_head*/, const Visit& visit) const {
      const TokenBlock& block = scratch.blocks[Own];
      const Share* const shares = &scratch.first;
      QUERN_UNROLL_BY(1)
      for (int first = 0; first < block.end(); first += own_tokens) {
        if (!block.meets(subgroup * own_tokens, own_tokens, first, own_tokens)) continue;
        const auto& others = shares[first / own_tokens].template of<other(Own)>();
        typename Owner<Own>::Pairs pairs(Backend::afresh(lane));
        pairs.add_products(shares[subgroup].template of<Own>(), others);
        visit(pairs, others, first);
      }
    }

    const Scratch& scratch;
    int subgroup;
    int lane;
  };

  Index subgroups() const {
    return divide_up(max(problem_.forward.q.first.rows, problem_.forward.k.first.rows), own_tokens);
  }

  AttentionBackwardProblem problem_;
};

}  // namespace quern::detail
