// Attention's tensors one by one, numbered `q`, `k`, `v`, `out`.
#pragma once

#include "core/ops/attention/problem.hpp"
#include "core/runtime/repack.hpp"

namespace quern::detail {

inline constexpr int attention_output = 3;

/// Of any tensor with the problem's type and batches, and so many heads.
template <class Void>
Stack stack_of(const AttentionProblem& problem, const Heads<Void>& tensor, Index heads) {
  const auto& [data, rows, cols, row_stride, col_stride] = tensor.first;
  return {problem.type,
          {data, rows, cols, row_stride, col_stride},
          {.rank = 2,
           .axes = {{heads, {tensor.head_stride}}, {problem.batches(), {tensor.batch_stride}}}}};
}

Stack stack_of(const AttentionProblem& problem, int tensor);

/// Puts a copy of that in its place.
void replace(AttentionProblem& problem, int tensor, const Stack& copy);

}  // namespace quern::detail
