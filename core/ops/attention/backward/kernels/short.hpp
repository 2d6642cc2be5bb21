// The first backward pass of short sequences, in one launch and five products. A team owns one head
// of a whole sequence, and has a subgroup for every 16 tokens. All operands come into scratch once.
//
// A subgroup first has 16 queries, with all their pairs in its registers. So it needs nothing that
// the forward call saved:
//
//   p = softmax(s),  dp = grad_out v^T,  ds = p (dp - sum(p dp) + grad_lse),  grad_q = ds k
//
// Then `p` and `ds` pass in turn through the scratch that held the keys, and it has 16 of those:
//
//   grad_v = p^T grad_out,  grad_k = ds^T q
#pragma once

#include <utility>

#include "core/base/team.hpp"
#include "core/ops/attention/backward/kernels/own_gradients.hpp"

namespace quern::detail {

template <class Backend, class T, AttentionTile Tile>
class ShortGradients {
  using Real = RealOf<T>;
  using Pairs = PairTile<Backend, T, Tile, 1, query_side>;
  using Values = typename Pairs::Values;
  template <Side Of>
  using Tokens = SideTiles<Backend, T, own_tokens, Tile.dim, 1, Of>;
  template <Side Own>
  using Gradients = OwnGradients<Backend, T, Tile, 1, Own, false>;
  static constexpr int lanes = Backend::subgroup_width;
  static constexpr int steps = Tile.subgroups;
  static_assert(Tile.queries == steps * own_tokens && Tile.keys == own_tokens);

  /// A subgroup's pairs, step by step.
  struct Row {
    QUERN_INLINE explicit Row(int lane) : Row(lane, std::make_integer_sequence<int, steps>()) {}
    template <int... Step>
    QUERN_INLINE Row(int lane, std::integer_sequence<int, Step...> /*steps*/)
        : of{Values(lane + 0 * Step)...} {}

    Values of[steps];
  };

 public:
  static constexpr int threads = Tile.subgroups * lanes;
  static constexpr int resident_teams = Tile.resident_teams;

  /// The other subgroups' queries follow, and then all their keys.
  struct Scratch {
    TokenBlock blocks[2];
    Tokens<query_side> queries;
  };

  explicit ShortGradients(const AttentionBackwardProblem& problem)
      : problem_(problem),
        subgroups_(clamp_to(
            divide_up(max(problem.forward.q.first.rows, problem.forward.k.first.rows), own_tokens),
            steps + 1)) {}

  /// Apart from its scratch.
  bool holds_problem() const {
    const AttentionProblem& forward = problem_.forward;
    return !forward.q_offsets && forward.heads_per_key_head == 1 && forward.softcap == 0 &&
           !forward.dropout.is_on() && subgroups_ <= steps && forward.widest_dim() <= Tile.dim;
  }

  Index teams() const { return problem_.forward.sequences * problem_.forward.heads; }
  double work() const { return problem_.pairs() * Tile.dim; }
  TeamShape shape() const {
    const std::size_t of_keys = max(sizeof(Tokens<key_side>), sizeof(Real) * own_tokens * pitch());
    return {subgroups_ * lanes,
            static_cast<Index>(sizeof(Scratch) + (subgroups_ - 1) * sizeof(Tokens<query_side>) +
                               subgroups_ * of_keys)};
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    stage(team, scratch);
    const int lane = team.thread() % lanes;
    Row weights(lane);
    Row terms(lane);
    find_pairs(team, scratch, weights, terms);
    differentiate(scratch.blocks[query_side], own_of(team), weights, terms);
    sum_for_queries(team, scratch, terms);

    const SideTensors& keys = problem_.sides[key_side];
    Gradients<key_side> gradients(problem_, scratch.blocks[key_side], own_of(team), 0, lane);
    if (keys.of_values) {
      transpose(team, scratch, weights, [&](Values& tile, const Tokens<query_side>& queries) {
        gradients.of_values.add(tile, queries[SideTensors::values]);
      });
    }
    if (keys.of_vectors || keys.of_bias) {
      Real of_bias[Values::lane_rows] = {};
      transpose(team, scratch, terms, [&](Values& tile, const Tokens<query_side>& queries) {
        add_rows(tile, of_bias);
        if (keys.of_vectors) gradients.of_vectors.add(tile, queries[SideTensors::vectors]);
      });
      gradients.store_bias(scratch.blocks[key_side].head, [&](int i) { return of_bias[i]; });
    }
    gradients.store();
  }

 private:
  template <class Team>
  QUERN_INLINE static int own_of(const Team& team) {
    return team.thread() / lanes * own_tokens;
  }

  /// Of the terms in scratch, which have a row for each key. It spreads them over the banks.
  QUERN_INLINE int pitch() const { return subgroups_ * own_tokens + 4; }

  QUERN_INLINE Tokens<key_side>* keys_in(Scratch& scratch) const {
    return reinterpret_cast<Tokens<key_side>*>(&scratch.queries + subgroups_);
  }

  template <class Visit>
  QUERN_INLINE void for_each_step(const Visit& visit) const {
    QUERN_UNROLL
    for (int step = 0; step < steps; ++step) {
      if (step < subgroups_) visit(step);
    }
  }

  QUERN_INLINE static void add_rows(Values& tile, Real* sums) {
    QUERN_UNROLL
    for (int i = 0; i < Values::lane_rows; ++i) sums[i] = tile.fold_row(i, sums[i], Add{});
  }

  template <class Team>
  QUERN_INLINE void stage(const Team& team, Scratch& scratch) const {
    const int lane = team.thread() % lanes;
    const int own = own_of(team);
    Index batch = team.rank();
    const Index head = divmod(batch, problem_.forward.heads);
    const Sequence sequence(problem_.forward, batch);
    (&scratch.queries)[own / own_tokens].template stage<lanes>(
        problem_, batch, head, own, sequence.slots[query_side] - own, 0, lane);
    keys_in(scratch)[own / own_tokens].template stage<lanes>(problem_, batch, head, own,
                                                             sequence.keys - own, 0, lane);
    Backend::commit_staging();
    if (team.thread() == 0) {
      scratch.blocks[query_side] = sequence.block(query_side, head, 0, Tile.queries);
      scratch.blocks[key_side] = sequence.block(key_side, head, 0, Tile.queries);
    }
    team.barrier();
  }

  /// Leaves `s` and `dp`. The options are read while the operands are on their way.
  template <class Team>
  QUERN_INLINE void find_pairs(const Team& team, Scratch& scratch, Row& scores,
                               Row& grad_weights) const {
    const TokenBlock& block = scratch.blocks[query_side];
    const int own = own_of(team);
    const int lane = team.thread() % lanes;
    const auto meets = [&](int step) {
      return block.meets(own, own_tokens, step * own_tokens, own_tokens) &&
             step * own_tokens < block.others;
    };
    for_each_step([&](int step) {
      Pairs pairs(lane);
      if (meets(step)) {
        pairs.take_terms(problem_, {block, block.head, own, step * own_tokens});
      } else {
        pairs.biases.update([](Real /*bias*/, int /*i*/, int /*j*/) { return -infinity<Real>; });
      }
      scores.of[step] = pairs.biases;
    });
    Backend::template await_staging<0>();
    team.barrier();

    const auto scale = static_cast<Real>(problem_.forward.scale);
    for_each_step([&](int step) {
      if (!meets(step)) return;
      Pairs pairs(lane);
      pairs.add_products((&scratch.queries)[own / own_tokens], keys_in(scratch)[step]);
      scores.of[step].update([&](Real bias, int i, int j) {
        const bool is_hidden = bias == -infinity<Real>;
        grad_weights.of[step](i, j) = is_hidden ? 0 : pairs.grad_weights(i, j);
        return is_hidden ? bias : Backend::multiply_add(pairs.products(i, j), scale, bias);
      });
    });
  }

  /// From those to `p` and `ds`.
  QUERN_INLINE void differentiate(const TokenBlock& block, int own, Row& weights,
                                  Row& terms) const {
    QUERN_UNROLL
    for (int i = 0; i < Values::lane_rows; ++i) {
      const auto for_each_pair = [&](const auto& visit) {
        for_each_step([&](int step) {
          QUERN_UNROLL
          for (int j = 0; j < Values::lane_cols; ++j)
            visit(weights.of[step](i, j), terms.of[step](i, j));
        });
      };
      const int row = own + weights.of[0].row(i);
      const Real grad_lse =
          problem_.grad_lse && row < block.count
              ? *block.rows_in<const Real>(problem_.grad_lse, block.head, row).data
              : 0;
      SoftmaxState<Backend, Real> state;
      for_each_pair([&](Real score, Real /*dp*/) { state.max = Backend::max(state.max, score); });
      state.max = Values::across_row(state.max, Larger<Backend>{});
      TwoSums<Real> sums{};
      for_each_pair([&](Real& score, Real grad_weight) {
        score = state.weight(score, scale_log2_of(Real{1}));
        sums = sums + TwoSums<Real>{score, score * grad_weight};
      });
      sums = Values::across_row(sums, Add{});
      state.sum = sums.a;
      const Real normaliser = state.normaliser();
      const Real delta = sums.a == 0 ? 0 : sums.b * normaliser - grad_lse;
      for_each_pair([&](Real& weight, Real& term) {
        const bool is_hidden = weight == 0;
        weight = is_hidden ? 0 : weight * normaliser;
        term = is_hidden ? 0 : weight * (term - delta);
      });
    }
  }

  template <class Team>
  QUERN_INLINE void sum_for_queries(const Team& team, Scratch& scratch, const Row& terms) const {
    const TokenBlock& block = scratch.blocks[query_side];
    const SideTensors& queries = problem_.sides[query_side];
    Gradients<query_side> gradients(problem_, block, own_of(team), 0, team.thread() % lanes);
    Real of_bias[Values::lane_rows] = {};
    for_each_step([&](int step) {
      Values tile = terms.of[step];
      if (queries.of_bias) add_rows(tile, of_bias);
      if (problem_.of_scores)
        Pairs::store_scores(problem_, {block, block.head, own_of(team), step * own_tokens}, tile);
      if (queries.of_vectors)
        gradients.of_vectors.add(tile, keys_in(scratch)[step][SideTensors::vectors]);
    });
    gradients.store_bias(block.head, [&](int i) { return of_bias[i]; });
    gradients.store();
  }

  /// Calls `use(tile, queries)` for each step of the queries, with what they have of the subgroup's
  /// keys in all subgroups' `row`.
  template <class Team, class Use>
  QUERN_INLINE void transpose(const Team& team, Scratch& scratch, Row& row, const Use& use) const {
    Real* const matrix = reinterpret_cast<Real*>(keys_in(scratch));
    const int own = own_of(team);
    team.barrier();
    for_each_step([&](int step) {
      Values& tile = row.of[step];
      tile.update([&](Real value, int i, int j) {
        return matrix[(step * own_tokens + tile.col(j)) * pitch() + own + tile.row(i)] = value;
      });
    });
    team.barrier();
    QUERN_UNROLL_BY(1)
    for (int step = 0; step < subgroups_; ++step) {
      Values tile(team.thread() % lanes);
      tile.update([&](Real /*zero*/, int i, int j) {
        return matrix[(own + tile.row(i)) * pitch() + step * own_tokens + tile.col(j)];
      });
      use(tile, (&scratch.queries)[step]);
    }
  }

  AttentionBackwardProblem problem_;
  int subgroups_;
};

}  // namespace quern::detail
