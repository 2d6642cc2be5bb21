#include "core/ops/attention/split.hpp"

#include <cstddef>

#include "core/ops/attention/parts.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {

KeySplit::KeySplit(const AttentionProblem& problem, KeySharing sharing, Index& bytes)
    : sharing_(sharing) {
  const auto reserve = [&](Index size) {
    const Index start = bytes;
    bytes += divide_up(size, pack_bytes) * pack_bytes;
    return start;
  };
  const Index groups = problem.batches() * problem.heads / problem.heads_per_key_head;
  const Index rows = sharing.slots(groups) * problem.group_rows();
  const Index statistic = rows * size_of(real_type_of(problem.type));
  outs_ = reserve(statistic * problem.v.first.cols);
  maxima_ = reserve(statistic);
  sums_ = reserve(statistic);
  ranges_ = reserve(groups * Index{sizeof(PartRange)});
}

KeySplit::Arrays KeySplit::in(void* workspace) const {
  auto* const start = static_cast<std::byte*>(workspace);
  return {start + outs_, start + maxima_, start + sums_,
          reinterpret_cast<PartRange*>(start + ranges_)};
}

AttentionProblem KeySplit::in_parts(const AttentionProblem& problem, void* workspace) const {
  const Arrays arrays = in(workspace);
  const Index rows = problem.q.first.rows;
  const auto dense = [&](void* data, Index cols, Index row_stride, Index col_stride) {
    return Heads<void>{.first = {data, rows, cols, row_stride, col_stride},
                       .batch_stride = problem.heads * rows * row_stride,
                       .head_stride = rows * row_stride};
  };
  AttentionProblem parts = problem;
  parts.key_parts = sharing_.parts;
  parts.out = dense(arrays.outs, problem.v.first.cols, problem.v.first.cols, 1);
  parts.lse = dense(arrays.maxima, 2, 1, (sums_ - maxima_) / size_of(real_type_of(problem.type)));
  return parts;
}

void KeySplit::merge(const Executor& executor, const Label& label, const AttentionProblem& problem,
                     void* workspace) const {
  const Arrays arrays = in(workspace);
  MergeProblem parts = merge_of_parts(problem, sharing_.parts, arrays.outs, arrays.maxima,
                                      arrays.sums, problem.pending_scale());
  parts.covered = {problem.q_offsets, problem.sequences, problem.q.first.rows};
  parts.rows_of_range = problem.group_rows();
  if (sharing_.stretches > 0) {  // each group has its own range of slots
    parts.ranges = arrays.ranges;
    parts.lse_stride = problem.group_rows();
    parts.outs.rows = divide_up(sharing_.stretches, problem.groups());
    parts.outs.row_stride = parts.lse_stride * parts.outs.cols;
  }
  parts.label = label;
  enqueue(executor, parts);
}

}  // namespace quern::detail
