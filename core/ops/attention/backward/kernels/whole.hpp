// The backward pass of short sequences, in one launch. A team owns one head of a whole sequence,
// and has a subgroup for every 16 tokens. All operands come into scratch once.
//
// A subgroup first has 16 queries, with all their pairs in its registers. So it needs nothing that
// the forward call saved, and works out no pair twice:
//
//   p = softmax(s),  dp = grad_out v^T,  ds = p (dp - sum(p dp) + grad_lse),  grad_q = ds k
//
// Then `p` and `ds` pass in turn through the scratch that held the keys, and it has 16 of those:
//
//   grad_v = p^T grad_out,  grad_k = ds^T q
//
// The second order also carries the tangents of all these, as pairs.hpp has them.
#pragma once

#include <utility>

#include "core/base/team.hpp"
#include "core/ops/attention/backward/kernels/side_tiles.hpp"
#include "core/ops/attention/backward/own_gradients.hpp"
#include "core/ops/attention/backward/pair_tile.hpp"

namespace quern::detail {

template <class Backend, class T, AttentionTile Tile, int Order>
class WholeGradients {
  using Real = RealOf<T>;
  using Pairs = PairTile<Backend, T, Tile, Order, query_side>;
  using Values = typename Pairs::Values;
  template <Side Of>
  using Tokens = SideTiles<Backend, T, own_tokens, Tile.dim, Order, Of>;
  template <Side Own>
  using Gradients = OwnGradients<Backend, T, Tile, Order, Own, false>;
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

  /// The first order leaves the tangents unused.
  struct Rows {
    QUERN_INLINE explicit Rows(int lane)
        : weights(lane), terms(lane), weight_tangents(lane), term_tangents(lane) {}

    Row weights;
    Row terms;
    Row weight_tangents;
    Row term_tangents;
  };

 public:
  static constexpr int threads = Tile.subgroups * lanes;
  static constexpr int resident_teams = Tile.resident_teams;

  /// The other subgroups' queries follow, and then all their keys.
  struct Scratch {
    TokenBlock blocks[2];
    Tokens<query_side> queries;
  };

  explicit WholeGradients(const AttentionBackwardProblem& problem)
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
  double work() const { return problem_.pairs() * Order * Tile.dim; }
  TeamShape shape() const {
    const std::size_t of_keys = max(sizeof(Tokens<key_side>), sizeof(Real) * own_tokens * pitch());
    return {subgroups_ * lanes,
            static_cast<Index>(sizeof(Scratch) + (subgroups_ - 1) * sizeof(Tokens<query_side>) +
                               subgroups_ * of_keys)};
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    stage(team, scratch);
    Rows rows(team.thread() % lanes);
    find_pairs(team, scratch, rows);
    Real lse_tangents[Values::lane_rows];
    QUERN_UNROLL
    for (int i = 0; i < Values::lane_rows; ++i)
      lse_tangents[i] = differentiate(scratch.blocks[query_side], own_of(team), i, rows);
    sum_for_queries(team, scratch, rows, lse_tangents);
    sum_for_keys(team, scratch, rows);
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

  /// Leaves `s` in the weights and `dp` in the terms. The options are read while the operands are
  /// on their way.
  template <class Team>
  QUERN_INLINE void find_pairs(const Team& team, Scratch& scratch, Rows& rows) const {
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
      rows.weights.of[step] = pairs.biases;
      rows.weight_tangents.of[step] = pairs.bias_tangents;
    });
    Backend::template await_staging<0>();
    team.barrier();

    const auto scale = static_cast<Real>(problem_.forward.scale);
    for_each_step([&](int step) {
      Pairs pairs(lane);
      if (meets(step))
        pairs.add_products((&scratch.queries)[own / own_tokens], keys_in(scratch)[step]);
      rows.weights.of[step].update([&](Real bias, int i, int j) {
        const bool is_hidden = bias == -infinity<Real>;
        Real& tangent = rows.weight_tangents.of[step](i, j);
        tangent =
            is_hidden ? 0 : Backend::multiply_add(pairs.product_tangents(i, j), scale, tangent);
        rows.terms.of[step](i, j) = is_hidden ? 0 : pairs.grad_weights(i, j);
        rows.term_tangents.of[step](i, j) = is_hidden ? 0 : pairs.grad_weight_tangents(i, j);
        return is_hidden ? bias : Backend::multiply_add(pairs.products(i, j), scale, bias);
      });
    });
  }

  /// From those to `p` and `ds`, for one of a lane's queries. Returns the tangent of its `lse`.
  QUERN_INLINE Real differentiate(const TokenBlock& block, int own, int i, Rows& rows) const {
    const auto for_each_pair = [&](const auto& visit) {
      for_each_step([&](int step) {
        QUERN_UNROLL
        for (int j = 0; j < Values::lane_cols; ++j) {
          visit(rows.weights.of[step](i, j), rows.terms.of[step](i, j),
                rows.weight_tangents.of[step](i, j), rows.term_tangents.of[step](i, j));
        }
      });
    };
    const int row = own + rows.weights.of[0].row(i);
    const Real grad_lse = problem_.grad_lse && row < block.count
                              ? *block.rows_in<const Real>(problem_.grad_lse, block.head, row).data
                              : 0;
    SoftmaxState<Backend, Real> state;
    for_each_pair([&](Real s, Real, Real, Real) { state.max = Backend::max(state.max, s); });
    state.max = Values::across_row(state.max, Larger<Backend>{});
    Real sums[2 * Order] = {};
    for_each_pair([&](Real& weight, Real dp, [[maybe_unused]] Real s_tangent,
                      [[maybe_unused]] Real dp_tangent) {
      weight = state.weight(weight, scale_log2_of(Real{1}));
      sums[0] += weight;
      sums[1] += weight * dp;
      if constexpr (Order == 2) {
        sums[2] += weight * s_tangent;
        sums[3] += weight * (s_tangent * dp + dp_tangent);
      }
    });
    const auto query = statistics_from<Backend, Real, Order>(
        state.max, grad_lse, [&](int n) { return Values::across_row(sums[n], Add{}); });

    for_each_pair([&](Real& p, Real& term, Real& p_tangent, Real& term_tangent) {
      const bool is_hidden = p == 0;
      const Real excess = term - query.delta;
      p = is_hidden ? 0 : p * query.normaliser;
      term = is_hidden ? 0 : p * excess;
      p_tangent = is_hidden ? 0 : p * (p_tangent - query.lse_tangent);
      term_tangent = is_hidden ? 0 : p_tangent * excess + p * (term_tangent - query.delta_tangent);
    });
    return query.lse_tangent;
  }

  /// One gradient is summed and stored before the next, to save registers.
  template <class Team>
  QUERN_INLINE void sum_for_queries(const Team& team, Scratch& scratch, Rows& rows,
                                    const Real* lse_tangents) const {
    const TokenBlock& block = scratch.blocks[query_side];
    const SideTensors& queries = problem_.sides[query_side];
    Gradients<query_side> gradients(problem_, block, own_of(team), 0, team.thread() % lanes);
    const auto add = [&](auto& sums, const Row& row, int operand) {
      for_each_step([&](int step) {
        Values tile = row.of[step];
        sums.add(tile, keys_in(scratch)[step][operand]);
      });
    };
    if constexpr (Order == 2) {
      gradients.store_column(problem_.of_grad_lse, block.head,
                             [&](int i) { return lse_tangents[i]; });
      if (queries.of_values) {
        add(gradients.of_values, rows.weights, SideTensors::value_tangents);
        add(gradients.of_values, rows.weight_tangents, SideTensors::values);
        gradients.store_values();
      }
    }
    Row& terms = Order == 1 ? rows.terms : rows.term_tangents;
    if (queries.of_vectors) {
      add(gradients.of_vectors, terms, SideTensors::vectors);
      if constexpr (Order == 2) add(gradients.of_vectors, rows.terms, SideTensors::vector_tangents);
      gradients.store_vectors();
    }
    Real of_bias[Values::lane_rows] = {};
    for_each_step([&](int step) {
      if (queries.of_bias) add_rows(terms.of[step], of_bias);
      if (problem_.of_scores)
        Pairs::store_scores(problem_, {block, block.head, own_of(team), step * own_tokens},
                            terms.of[step]);
    });
    gradients.store_bias(block.head, [&](int i) { return of_bias[i]; });
  }

  template <class Team>
  QUERN_INLINE void sum_for_keys(const Team& team, Scratch& scratch, Rows& rows) const {
    const TokenBlock& block = scratch.blocks[key_side];
    const SideTensors& keys = problem_.sides[key_side];
    Gradients<key_side> gradients(problem_, block, own_of(team), 0, team.thread() % lanes);
    if (keys.of_values) {
      transpose(team, scratch, Order == 1 ? rows.weights : rows.weight_tangents,
                [&](Values& tile, const Tokens<query_side>& queries) {
                  gradients.of_values.add(tile, queries[SideTensors::values]);
                });
      gradients.store_values();
    }
    if (!keys.of_vectors && !keys.of_bias) return;
    Real of_bias[Values::lane_rows] = {};
    transpose(team, scratch, Order == 1 ? rows.terms : rows.term_tangents,
              [&](Values& tile, const Tokens<query_side>& queries) {
                add_rows(tile, of_bias);
                if (keys.of_vectors) gradients.of_vectors.add(tile, queries[SideTensors::vectors]);
              });
    gradients.store_bias(block.head, [&](int i) { return of_bias[i]; });
    if constexpr (Order == 2) {
      if (!keys.of_vectors) return;
      transpose(team, scratch, rows.terms, [&](Values& tile, const Tokens<query_side>& queries) {
        gradients.of_vectors.add(tile, queries[SideTensors::vector_tangents]);
      });
    }
    gradients.store_vectors();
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
