// Attention for many queries. A task is a block of one head's queries, which walks over the keys
// that any of them sees, so keys and values are read once for each block.
//
// Each query has a lane of its own: the products are `scores^T = k q^T` and `out^T = v^T
// weights^T`. So only the queries are packed, the micro-kernel takes keys and values as they lie,
// and the softmax never reduces across lanes. One panel's scores stay in the first cache.
#pragma once

#include <cstdlib>

#include "backends/openmp/simd/attention/query_panel.hpp"
#include "backends/openmp/simd/matmul/packing.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
class TiledAttention {
  static constexpr Index width = panel_width<Real>;
  static constexpr Index keys_per_step = 16 * tile_rows;
  static_assert(width * keys_per_step <= ScoreBuffers<Real>::most_scores);

 public:
  static constexpr int most_queries = 512 / sizeof(Real);

  void attend(const AttentionProblem& problem, const QueryBlock<Index>& block,
              const AttentionOutputs& outputs) {
    const Index dim = problem.k.first.cols;
    const Index panels = divide_up(block.queries, width);
    for (Index p = 0; p < panels; ++p) {
      const Index place = p * width * problem.v.first.cols;
      panels_[p].start(problem, some_queries(block, p * width, width), true,
                       {outputs_ + place, width}, totals_ + place, states_[p]);
      load_block(panels_[p].rows_in(problem.q, problem.type).transposed(), queries_of(p, dim));
    }

    const Index end = block.end_of_keys(block.queries);
    for (Index key = max(block.low, 0); key < end; key += keys_per_step) {
      const Index count = min(keys_per_step, end - key);
      const auto factor = [&](const Heads<const void>& tensor, Real* room) {
        const Source rows = keys_in(problem, tensor, block, key, count);
        // Rows that lie far apart may share a few sets of the cache.
        const bool is_compact = rows.col_stride == 1 && std::abs(rows.row_stride) <= 2 * rows.cols;
        return left_factor(rows, is_compact, room);
      };
      const Matrix<const Real> keys = factor(problem.k, keys_);
      const Matrix<const Real> values = factor(problem.v, values_);
      for (Index p = 0; p < panels; ++p) step(panels_[p], queries_of(p, dim), key, keys, values);
    }
    for (Index p = 0; p < panels; ++p) panels_[p].finish(outputs);
  }

 private:
  Dense<Real> queries_of(Index panel, Index dim) { return {queries_ + panel * width * dim, width}; }

  /// Takes in those of the keys from `key` on that the panel's band reaches.
  void step(QueryPanel<Real>& panel, Dense<Real> queries, Index key, Matrix<const Real> keys,
            Matrix<const Real> values) {
    const QueryBlock<Index>& block = panel.block();
    const Index first = max(block.low, key);
    const Index count = min(block.end_of_keys(block.queries), key + keys.rows) - first;
    if (count <= 0) return;
    keys = keys.from(first - key, 0);
    values = values.from(first - key, 0);
    keys.rows = values.rows = count;

    const Dense<Real> scores{scores_, width};
    multiply(keys, Panels<Real>::of(queries), block.queries, scores, false);
    const bool adds = panel.exponentiate(scores, first, count, 1, buffers_);
    multiply(values.transposed(), Panels<Real>::of(scores), block.queries, panel.output(), adds);
  }

  alignas(cache_line) Real scores_[keys_per_step * width];
  alignas(cache_line) Real queries_[most_queries * max_head_dim];
  alignas(cache_line) Real outputs_[most_queries * max_head_dim];
  alignas(cache_line) Real totals_[most_queries * max_head_dim];
  alignas(cache_line) Real keys_[pitch_for<Real>(keys_per_step) * pitch_for<Real>(max_head_dim)];
  alignas(cache_line) Real values_[pitch_for<Real>(keys_per_step) * pitch_for<Real>(max_head_dim)];
  QueryState<Real> states_[most_queries / width][panel_vectors];
  QueryPanel<Real> panels_[most_queries / width];
  ScoreBuffers<Real> buffers_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
