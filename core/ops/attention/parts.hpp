// How the results of attention over parts of the keys become its outputs.
#pragma once

#include "core/ops/attention/problem.hpp"
#include "core/ops/merge/problem.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail {

/// Each array is a dense `[part, batch, head, query]`, of rows for `outs`. The maxima lack `scale`.
inline MergeProblem merge_of_parts(const AttentionProblem& problem, Index parts, const void* outs,
                                   const void* maxima, const void* sums, double scale) {
  const Heads<void>& out = problem.out;
  const Heads<void>& lse = problem.lse;
  const Index dim = out.first.cols;
  IndexMap<4> rows;
  const auto add_axis = [&](Index extent, Index lse_stride, Index out_stride) {
    append(rows, {extent, {rows.count * dim, rows.count, lse_stride, out_stride}});
  };
  add_axis(out.first.rows, lse.first.row_stride, out.first.row_stride);
  add_axis(problem.heads, lse.head_stride, out.head_stride);
  add_axis(problem.batches(), lse.batch_stride, out.batch_stride);
  return {.type = problem.type,
          .partial_type = real_type_of(problem.type),
          .outs = {outs, parts, dim, rows.count * dim, 1},
          .lses = maxima,
          .lse_stride = rows.count,
          .out = out.first.data,
          .out_stride = out.first.col_stride,
          .lse = lse.first.data,
          .rows = rows,
          .sums = sums,
          .scale = scale};
}

}  // namespace quern::detail
