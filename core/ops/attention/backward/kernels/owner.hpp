// All the gradients of one subgroup's queries, or of its keys, by the formulas of pairs.hpp. They
// stay in its registers while it walks over the other side, so no two subgroups ever add to one
// place. For each step of the others, queries and keys work out the same pairs:
//
//   s = q k^T,  dp = grad_out v^T,  p = exp(s - lse),  ds = p (dp - delta)
//   queries: grad_q += ds k        keys: grad_k += ds^T q,  grad_v += p^T grad_out
//
// A `Walk` brings the others. Its `operator()(query_head, visit)` calls `visit(pairs, others,
// place)` for each step that these tokens meet, with the products of a `PairTile` and the
// `SideTiles` at that `PairPlace`. Its `any(condition)` is over all who must make the same walks.
#pragma once

#include "core/ops/attention/backward/own_gradients.hpp"
#include "core/ops/attention/backward/pair_tile.hpp"

namespace quern::detail {

template <class Backend, class T, AttentionTile Tile, int Order, Side Own>
class TokenOwner {
  using Real = RealOf<T>;
  using Statistics = QueryStatistics<Real>;
  using Values = typename PairTile<Backend, T, Tile, Order, Own>::Values;
  using Gradients = OwnGradients<Backend, T, Tile, Order, Own, true>;
  static constexpr int lane_rows = Values::lane_rows;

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
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      if (shared != nullptr && has_row(i) && Values::member_of(lane_) == 0 && first_dim_ == 0)
        shared[first_ + row(i)] = statistics[i];
    }
    Gradients(problem_, block_, first_, first_dim_, lane_)
        .store_column(problem_.of_grad_lse, block_.head,
                      [&](int i) { return statistics[i].lse_tangent; });
    if (!problem_.has_work_for(Own)) return;
    sum_over(walk, block_.head, 1, [&](const PairPlace& /*place*/) {
      return [&](int i, int /*col*/) { return statistics[i]; };
    });
  }

  /// `statistics_of(head)` are those of the sequence's queries.
  template <class Walk, class StatisticsOf>
  QUERN_INLINE void differentiate_keys(const Walk& walk, const StatisticsOf& statistics_of) const {
    const Index heads = problem_.forward.heads_per_key_head;
    sum_over(walk, block_.head * heads, heads, [&](const PairPlace& place) {
      const Statistics* const first = statistics_of(place.query_head) + place.first_other;
      const int last = Backend::afresh(clamp_to(block_.others - place.first_other, Tile.keys) - 1);
      return [=](int /*i*/, int col) { return first[min(col, last)]; };
    });
  }

 private:
  QUERN_INLINE int row(int i) const { return Values::row_of(Backend::afresh(lane_), i); }
  QUERN_INLINE bool has_row(int i) const { return first_ + row(i) < block_.count; }

  template <class Element, class Void>
  QUERN_INLINE Matrix<Element> line_of(const Heads<Void>& tensor, int i) const {
    return block_.rows_in<Element>(tensor, block_.head, first_ + row(i));
  }

  template <class Void>
  QUERN_INLINE Real element_of(const Heads<Void>& column, int i) const {
    return column && has_row(i) ? *line_of<const Real>(column, i).data : 0;
  }

  /// This lane's part of `grad_out.out`.
  QUERN_INLINE Real share_of_delta(int i) const {
    constexpr int width = pack_width<T>;
    const auto out = line_of<const T>(problem_.forward.out, i);
    const auto grad_out = line_of<const T>(problem_.sides[Own].operands[SideTensors::values], i);
    const auto dim = static_cast<int>(out.cols);
    Real dot = 0;
    const auto add_up = [&]<int Width>() {
      QUERN_UNROLL_BY(4)
      for (int col = Values::member_of(lane_) * Width; col < dim;
           col += Values::lanes_per_row * Width) {
        const auto a = Backend::template load<Width>(out.data + col * out.col_stride);
        const auto b = Backend::template load<Width>(grad_out.data + col * grad_out.col_stride);
        QUERN_UNROLL
        for (int n = 0; n < Width; ++n) dot += Backend::widen(a[n]) * Backend::widen(b[n]);
      }
    };
    if (dim % width == 0 && has_packed_rows<width>(out) && has_packed_rows<width>(grad_out)) {
      add_up.template operator()<width>();
    } else {
      add_up.template operator()<1>();
    }
    return dot;
  }

  /// From the forward call's outputs. Returns whether those will do.
  QUERN_INLINE bool recall(Statistics* statistics) const {
    bool will_do = true;
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      const Real dot = has_row(i) ? share_of_delta(i) : 0;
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
    walk(block_.head, [&](Pairs& pairs, const auto& /*keys*/, const PairPlace& place) {
      pairs.take_options(problem_, place);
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

  /// `statistics_at(place)(i, col)` are those of a pair's query.
  template <class Walk, class StatisticsAt>
  QUERN_INLINE void sum_over(const Walk& walk, Index first_head, Index heads,
                             const StatisticsAt& statistics_at) const {
    Gradients gradients(problem_, block_, first_, first_dim_, lane_);
    const auto scale = static_cast<Real>(problem_.forward.scale);
    const PairOptions options = pair_options_of(problem_);
    for (Index head = first_head; head < first_head + heads; ++head) {
      CompensatedSum<Real> of_bias[lane_rows];
      walk(head, [&](Pairs& pairs, const auto& others, const PairPlace& place) {
        pairs.differentiate(problem_, place, options, scale, statistics_at);
        pairs.give_scores(problem_, place, of_bias, first_dim_ == 0);
        add_terms(pairs, others, gradients);
        gradients.count_step();
      });
      gradients.store_bias(head, [&](int i) { return of_bias[i].value(); });
    }
    gradients.store();
  }

  template <class Others>
  QUERN_INLINE void add_terms(Pairs& pairs, const Others& others, Gradients& gradients) const {
    const SideTensors& own = problem_.sides[Own];
    auto& of_vectors = gradients.of_vectors;
    auto& of_values = gradients.of_values;
    if (own.of_vectors) {
      of_vectors.add(pairs.products, others[SideTensors::vectors]);
      if constexpr (Order == 2)
        of_vectors.add(pairs.product_tangents, others[SideTensors::vector_tangents]);
    }
    if (Gradients::has_values && own.of_values) {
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
