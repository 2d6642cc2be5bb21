// Attention for many queries. A task is a block of one head's queries, which walks over the keys
// that any of them sees, so keys and values are read once for each block.
//
// Each query has a lane of its own: the products are `scores^T = k q^T` and `out^T = v^T
// weights^T`. So the softmax never reduces across lanes, and one panel's scores stay in the first
// cache.
#pragma once

#include "backends/openmp/simd/attention/products.hpp"
#include "backends/openmp/simd/attention/query_panel.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real, class Products = PlainProducts<Real>>
class TiledAttention {
  static constexpr Index width = panel_width<Real>;
  static_assert(width * keys_per_step <= ScoreBuffers<Real>::most_scores);

 public:
  static constexpr int most_queries = queries_per_block<Real>;

  void attend(const AttentionProblem& problem, const QueryBlock<Index>& block,
              const AttentionOutputs& outputs) {
    Products products(operands_);
    const Index panels = divide_up(block.queries, width);
    for (Index p = 0; p < panels; ++p) {
      const Index place = p * width * in_whole(problem.v.first.cols, pair_tile_rows);
      panels_[p].start(problem, some_queries(block, p * width, width), true,
                       {outputs_ + place, width}, totals_ + place, states_[p]);
      products.take_queries(p, panels_[p].rows_in(problem.q, problem.type));
    }

    const Index end = block.end_of_keys(block.queries);
    for (Index key = max(block.low, 0); key < end; key += keys_per_step) {
      const Index count = min(keys_per_step, end - key);
      products.take_step(keys_in(problem, problem.k, block, key, count),
                         keys_in(problem, problem.v, block, key, count));
      for (Index p = 0; p < panels; ++p) step(products, p, key, count);
    }
    for (Index p = 0; p < panels; ++p) panels_[p].finish(outputs);
  }

 private:
  /// Takes in those of the `count` keys from `key` on that a panel's band reaches, in whole units.
  void step(const Products& products, Index number, Index key, Index count) {
    constexpr Index unit = Products::key_unit;
    QueryPanel<Real>& panel = panels_[number];
    const QueryBlock<Index>& block = panel.block();
    const Index begin = max(block.low - key, 0);
    const Index end = min(block.end_of_keys(block.queries) - key, count);
    if (end <= begin) return;
    const Index first = begin / unit * unit;
    const KeySpan span{first, min(in_whole(end, unit), count) - first};

    const Dense<Real> scores{scores_, width};
    products.score(number, block.queries, span, scores);
    const bool adds = panel.exponentiate(scores, key + first, span.count, 1, buffers_);
    products.weigh(scores, block.queries, span, panel.output(), adds);
  }

  alignas(cache_line) Real scores_[keys_per_step * width];
  alignas(cache_line) Real outputs_[most_queries * max_head_dim];
  alignas(cache_line) Real totals_[most_queries * max_head_dim];
  typename Products::Buffers operands_;
  QueryState<Real> states_[most_queries / width][panel_vectors];
  QueryPanel<Real> panels_[most_queries / width];
  ScoreBuffers<Real> buffers_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
