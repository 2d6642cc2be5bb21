#include "core/ops/attention/stacks.hpp"

namespace quern::detail {

Stack stack_of(const AttentionProblem& problem, int tensor) {
  if (tensor == attention_output) return stack_of(problem, problem.out, problem.heads);
  if (tensor == 0) return stack_of(problem, problem.q, problem.heads);
  return stack_of(problem, tensor == 1 ? problem.k : problem.v,
                  problem.heads / problem.heads_per_key_head);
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
