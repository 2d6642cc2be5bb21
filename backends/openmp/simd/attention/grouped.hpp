// Attention for few queries, as in generation. A task is some queries of some heads that share a
// key head, over some of its keys, which go from memory to registers once for them all. The scores
// have their keys along the lanes.
#pragma once

#include <cstddef>

#include "backends/openmp/simd/attention/query_panel.hpp"
#include "backends/openmp/simd/matmul/product.hpp"
#include "backends/openmp/simd/matmul/streamed_products.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
class GroupAttention {
  /// The most additions to the output in one step. It is also the number of keys in each stretch,
  /// and an odd one keeps the stretches in different sets of the cache.
  static constexpr Index most_additions = 255;
  static constexpr Index most_streamed_keys = most_additions * stretches;
  static constexpr Index most_copied_keys = 64;
  static constexpr Index longest_fetched_page = 512;

  static constexpr Index score_pitch(Index keys) { return pitch_for<Real>(keys + lanes<Real>); }

 public:
  static constexpr int most_rows = 64;
  static_assert(most_rows * most_copied_keys <= ScoreBuffers<Real>::most_scores);
  static_assert(most_blended_rows * most_streamed_keys <= ScoreBuffers<Real>::most_scores);

  /// The block's queries in its own and the following `heads`, over the keys from `begin` to `end`.
  void attend(const AttentionProblem& problem, const QueryBlock<Index>& block, Index heads,
              Index begin, Index end, const AttentionOutputs& outputs) {
    const Index rows = heads * block.queries;
    const Dense<Real> queries{queries_, pitch_for<Real>(problem.k.first.cols)};
    const Dense<Real> output{outputs_, pitch_for<Real>(problem.v.first.cols)};
    for (Index head = 0; head < heads; ++head) {
      const Index row = head * block.queries;
      QueryBlock<Index> own = block;
      own.head += head;
      panels_[head].start(problem, own, false, output.from(row), totals_ + row * output.pitch,
                          states_ + row);
      load_block(panels_[head].rows_in(problem.q, problem.type), queries.from(row));
    }

    const bool streams = rows <= most_blended_rows && problem.k.first.col_stride == 1 &&
                         problem.v.first.col_stride == 1;
    // The product with the values adds to the output at least once for each page.
    const Index most_keys = streams ? most_streamed_keys : most_copied_keys;
    const Index run = problem.pages ? min(problem.pages.slots.length(), most_keys) : most_keys;
    const Index additions_of_run = streams ? additions_of_blends(run) : 1;
    const Index keys_per_step = min(most_keys, most_additions * run / additions_of_run);
    const Dense<Real> scores{scores_, score_pitch(keys_per_step)};
    for (Index key = begin; key < end; key += keys_per_step) {
      const Index count = min(keys_per_step, end - key);
      for_each_run(
          problem, problem.k, block, key, count, [&](Index at, const Source& keys, Index lead) {
            dots(queries, rows, with_contiguous_rows(keys, copy_), lead, scores.from(0, at), false);
          });
      const Index additions = divide_up(count * additions_of_run, run);
      bool adds = false;
      for (Index head = 0; head < heads; ++head) {
        adds = panels_[head].exponentiate(scores.from(head * block.queries), key, count, additions,
                                          buffers_);
      }
      for_each_run(
          problem, problem.v, block, key, count, [&](Index at, const Source& values, Index lead) {
            if (streams)
              return blends(scores.from(0, at), rows, values, lead, output, adds || at > 0);
            const Matrix<const Real> weights{scores_ + at, rows, values.rows, scores.pitch, 1};
            multiply(weights, Panels<Real>::of(view(values, Dense<Real>{copy_, output.pitch})),
                     values.cols, output, adds || at > 0);
          });
    }
    for (Index head = 0; head < heads; ++head) panels_[head].finish(outputs);
  }

 private:
  /// Calls `visit(place among them, rows, lead)` for the parts of some keys that lie in one page
  /// each. A page's lead is the way to the next page.
  template <class Visit>
  HWY_INLINE static void for_each_run(const AttentionProblem& problem,
                                      const Heads<const void>& tensor,
                                      const QueryBlock<Index>& block, Index first, Index count,
                                      const Visit& visit) {
    const Runs& slots = problem.pages.slots;
    for (Index at = 0; at < count;) {
      const Index room = problem.pages ? slots.length() - slots[first + at].place : count;
      const Source rows = keys_in(problem, tensor, block, first + at, min(room, count - at));
      Index lead = lead_in(rows);
      if (const Index next = first + at + room;
          problem.pages && room <= longest_fetched_page && next < block.keys) {
        lead = static_cast<const std::byte*>(keys_in(problem, tensor, block, next, 1).data) -
               static_cast<const std::byte*>(rows.data);
      }
      visit(at, rows, lead);
      at += rows.rows;
    }
  }

  static constexpr Index most_scores = max(score_pitch(most_streamed_keys) * most_blended_rows,
                                           score_pitch(most_copied_keys) * most_rows);

  alignas(cache_line) Real scores_[most_scores];
  alignas(cache_line) Real queries_[most_rows * pitch_for<Real>(max_head_dim)];
  alignas(cache_line) Real outputs_[most_rows * pitch_for<Real>(max_head_dim)];
  alignas(cache_line) Real totals_[most_rows * pitch_for<Real>(max_head_dim)];
  alignas(cache_line) Real copy_[most_copied_keys * pitch_for<Real>(max_head_dim)];
  QueryState<Real> states_[most_rows];
  QueryPanel<Real> panels_[most_rows];
  ScoreBuffers<Real> buffers_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
