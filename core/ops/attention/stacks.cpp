#include "core/ops/attention/stacks.hpp"

namespace quern::detail {

Stack stack_of(const AttentionProblem& problem, int tensor) {
  const auto of = [&](const auto& heads, Index count) {
    const auto& [data, rows, cols, row_stride, col_stride] = heads.first;
    return Stack{
        problem.type,
        {data, rows, cols, row_stride, col_stride},
        {.rank = 2,
         .axes = {{count, {heads.head_stride}}, {problem.batches(), {heads.batch_stride}}}}};
  };
  if (tensor == attention_output) return of(problem.out, problem.heads);
  if (tensor == 0) return of(problem.q, problem.heads);
  return of(tensor == 1 ? problem.k : problem.v, problem.heads / problem.heads_per_key_head);
}

void replace(AttentionProblem& problem, int tensor, const Stack& copy) {
  const auto place = [&](auto& heads) {
    heads.first.data = const_cast<void*>(copy.first.data);
    heads.first.row_stride = copy.first.row_stride;
    heads.first.col_stride = copy.first.col_stride;
    heads.head_stride = copy.batches.axes[0].strides[0];
    heads.batch_stride = copy.batches.axes[1].strides[0];
  };
  if (tensor == attention_output) return place(problem.out);
  place(tensor == 0 ? problem.q : tensor == 1 ? problem.k : problem.v);
}

}  // namespace quern::detail
