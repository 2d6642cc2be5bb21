// All the gradients of one subgroup's queries, or of its keys, by the formulas of pairs.hpp. They
// stay in its registers while it walks over the other side, so no two subgroups ever add to one
// place. For each step of the others, queries and keys work out the same pairs:
//
//   s = q k^T,  dp = grad_out v^T,  p = exp(s - lse),  ds = p (dp - delta)
//   queries: grad_q += ds k        keys: grad_k += ds^T q,  grad_v += p^T grad_out
//
// A `Walk` brings the others. Its `operator()(query_head, visit)` calls `visit(pairs, others,
// first)` for each step that these tokens meet, with the products of a `PairTile` and the
// `SideTiles` from `first` on. Its `any(condition)` is over all who must make the same walks.
#pragma once

#include "core/ops/attention/backward/kernels/pair_tile.hpp"
#include "core/ops/attention/backward/kernels/token_sums.hpp"
#include "core/ops/attention/carry.hpp"

namespace quern::detail {

/// Unless it `Carries`, it meets at most one period of others.
template <class Backend, class T, AttentionTile Tile, int Order, Side Own, bool Carries>
class TokenOwner {
  using Real = RealOf<T>;
  using Statistics = QueryStatistics<Real>;
  using Values = typename PairTile<Backend, T, Tile, Order, Own>::Values;
  using Sums = TokenSums<Backend, T, Tile>;
  static constexpr int lane_rows = Values::lane_rows;
  static constexpr bool has_values = Own == key_side || Order == 2;
  static constexpr int carry_period = keys_between_carries<Backend, T>(Tile) / Tile.keys;

 public:
  using Pairs = PairTile<Backend, T, Tile, Order, Own>;

  /// For the tokens of `block` from `first` on, and their dimensions from `first_dim` on.
  QUERN_INLINE TokenOwner(const AttentionBackwardProblem& problem, const TokenBlock& block,
                          int first, int first_dim, int lane)
      : problem_(problem), block_(block), first_(first), first_dim_(first_dim), lane_(lane) {}

  /// Leaves the statistics of the block's queries in `shared`, unless that is null.
  template <class Walk>
  QUERN_INLINE void differentiate_queries(const Walk& walk, Statistics* shared) const {
    Statistics statistics[lane_rows];
    if (Order == 2 || walk.any(!recall(statistics))) survey(walk, statistics);
    for_each_row([&](int i, int row) {
      if (shared != nullptr) shared[first_ + row] = statistics[i];
    });
    store_column(problem_.of_grad_lse, block_.head,
                 [&](int i) { return statistics[i].lse_tangent; });
    if (!problem_.sides[Own].is_wanted() && !problem_.of_scores) return;
    sum_over(walk, block_.head, 1,
             [&](const PairPlace& /*place*/, int i, int /*col*/) { return statistics[i]; });
  }

  /// `statistics_of(head)` are those of the sequence's queries.
  template <class Walk, class StatisticsOf>
  QUERN_INLINE void differentiate_keys(const Walk& walk, const StatisticsOf& statistics_of) const {
    const Index heads = problem_.forward.heads_per_key_head;
    sum_over(walk, block_.head * heads, heads, [&](const PairPlace& place, int /*i*/, int col) {
      const int last = clamp_to(block_.others - place.first_other, Tile.keys) - 1;
      return (statistics_of(place.query_head) + place.first_other)[min(col, last)];
    });
  }

 private:
  /// Calls `visit(i, row)` for each token, in one lane of one slice.
  template <class Visit>
  QUERN_INLINE void for_each_row(const Visit& visit) const {
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      if (has_row(i) && Values::member_of(lane_) == 0 && first_dim_ == 0) visit(i, row(i));
    }
  }

  QUERN_INLINE int row(int i) const { return Values::row_of(lane_, i); }
  QUERN_INLINE bool has_row(int i) const { return first_ + row(i) < block_.count; }

  template <class Element, class Void>
  QUERN_INLINE Matrix<Element> line_of(const Heads<Void>& tensor, int i) const {
    return block_.rows_in<Element>(tensor, block_.head, first_ + row(i));
  }

  template <class Void>
  QUERN_INLINE Real element_of(const Heads<Void>& column, int i) const {
    return column && has_row(i) ? *line_of<const Real>(column, i).data : 0;
  }

  template <class Value>
  QUERN_INLINE void store_column(const Target& target, Index head, const Value& value) const {
    if (!target) return;
    with_data_or_float<T>(target.type, [&]<class Element>(Element /*tag*/) {
      for_each_row([&](int i, int own) {
        *block_.rows_in<Element>(target, head, first_ + own).data =
            narrow<Backend, Element, 1>([&](int /*n*/) { return value(i); })[0];
      });
    });
  }

  /// From the forward call's outputs. Returns whether those will do.
  QUERN_INLINE bool recall(Statistics* statistics) const {
    bool will_do = true;
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      const auto out = line_of<const T>(problem_.forward.out, i);
      const auto grad_out = line_of<const T>(problem_.sides[Own].operands[SideTensors::values], i);
      const int dim = has_row(i) ? static_cast<int>(out.cols) : 0;
      Real dot = 0;
      QUERN_UNROLL_BY(4)
      for (int col = Values::member_of(lane_); col < dim; col += Values::lanes_per_row) {
        dot += Backend::widen(out.data[col * out.col_stride]) *
               Backend::widen(grad_out.data[col * grad_out.col_stride]);
      }
      statistics[i] =
          Statistics::of(element_of(problem_.forward.lse, i),
                         Values::across_row(dot, Add{}) - element_of(problem_.grad_lse, i));
      will_do &=
          !(Backend::abs(statistics[i].max) > static_cast<Real>(problem_.largest_trusted_lse()));
    }
    return will_do;
  }

  template <class Walk>
  QUERN_INLINE void survey(const Walk& walk, Statistics* statistics) const {
    Survey<Backend, Real, Order> surveys[lane_rows];
    walk(block_.head, [&](Pairs& pairs, const auto& /*keys*/, Index first_key) {
      pairs.take_options(problem_, {block_, block_.head, first_, first_key});
      with_pair_formula<Backend, Real>(problem_.forward, [&](const auto& formula_of) {
        QUERN_UNROLL
        for (int i = 0; i < lane_rows; ++i) {
          const auto each = [&](const auto& visit) {
            QUERN_UNROLL
            for (int j = 0; j < Values::lane_cols; ++j) visit(formula_of(pairs(i, j)));
          };
          surveys[i].absorb(each,
                            [](Real own) { return Values::across_row(own, Larger<Backend>{}); });
        }
      });
    });
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      statistics[i] = surveys[i].statistics(element_of(problem_.grad_lse, i), [](Real own) {
        return Values::across_row(own, Add{});
      });
    }
  }

  /// `statistics(place, i, col)` are those of a pair's query.
  template <class Walk, class StatisticsAt>
  QUERN_INLINE void sum_over(const Walk& walk, Index first_head, Index heads,
                             const StatisticsAt& statistics) const {
    const SideTensors& own = problem_.sides[Own];
    Sums of_vectors(lane_);
    Sums of_values(lane_);
    // Calls `use(sums, place, factor)` for each that is wanted.
    const auto for_both = [&](const auto& use) {
      const auto take = [&](Sums& sums, const Target& target, Real factor) {
        if (!target) return;
        with_data_or_float<T>(target.type, [&]<class Element>(Element /*tag*/) {
          use(sums,
              block_.rows_in<Element>(target, block_.head, Backend::afresh(first_))
                  .from(0, Backend::afresh(first_dim_)),
              block_.is_bad ? not_a_number<Real> : factor);
        });
      };
      take(of_vectors, own.of_vectors, static_cast<Real>(problem_.forward.scale));
      if (has_values) take(of_values, own.of_values, 1);
    };
    int steps = 0;
    bool has_carried = false;
    const auto carry = [&] {
      for_both([&](Sums& sums, const auto& place, Real factor) {
        sums.carry(place, factor, has_carried);
      });
      steps = 0;
      has_carried = true;
    };

    for (Index head = first_head; head < first_head + heads; ++head) {
      CompensatedSum<Real> of_bias[lane_rows];
      walk(head, [&](Pairs& pairs, const auto& others, Index first_other) {
        const PairPlace place{block_, head, Backend::afresh(first_), first_other};
        pairs.take_options(problem_, place);
        pairs.differentiate(problem_.forward, [&](int i, int j) {
          return statistics(place, i, pairs.biases.col(j));
        });
        take_scores(pairs.biases, place, of_bias);
        add_terms(pairs, others, of_vectors, of_values);
        if (Carries && ++steps == carry_period) [[unlikely]] {
          carry();
        }
      });
      if (!own.of_bias) continue;
      Real totals[lane_rows];
      QUERN_UNROLL
      for (int i = 0; i < lane_rows; ++i) totals[i] = Values::across_row(of_bias[i].value(), Add{});
      store_column(own.of_bias, head, [&](int i) { return totals[i]; });
    }
    if (Carries && has_carried) return carry();
    for_both([](Sums& sums, const auto& place, Real factor) { sums.store(place, factor); });
  }

  QUERN_INLINE void take_scores(Values& terms, const PairPlace& place,
                                CompensatedSum<Real>* of_bias) const {
    if (problem_.sides[Own].of_bias) {
      QUERN_UNROLL
      for (int i = 0; i < lane_rows; ++i) of_bias[i].add(terms.fold_row(i, 0, Add{}));
    }
    if (Own == key_side || !problem_.of_scores || first_dim_ > 0) return;
    with_data_or_float<T>(problem_.of_scores.type, [&]<class Element>(Element /*tag*/) {
      terms.store(Pairs::template part_of<Element>(problem_.of_scores, place));
    });
  }

  template <class Others>
  QUERN_INLINE void add_terms(Pairs& pairs, const Others& others, Sums& of_vectors,
                              Sums& of_values) const {
    const SideTensors& own = problem_.sides[Own];
    if (own.of_vectors) {
      of_vectors.add(pairs.products, others[SideTensors::vectors]);
      if constexpr (Order == 2)
        of_vectors.add(pairs.product_tangents, others[SideTensors::vector_tangents]);
    }
    if (has_values && own.of_values) {
      of_values.add(pairs.grad_weights, others[SideTensors::values]);
      if constexpr (Order == 2 && Own == query_side)
        of_values.add(pairs.grad_weight_tangents, others[SideTensors::value_tangents]);
    }
  }

  const AttentionBackwardProblem& problem_;
  const TokenBlock& block_;
  int first_;
  int first_dim_;
  int lane_;
};

}  // namespace quern::detail
