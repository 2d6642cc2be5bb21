// Any of the four backward calls of attention, once it has passed its checks.
#pragma once

#include <optional>
#include <string_view>

#include <quern/detail/entry_points.hpp>

namespace quern::detail {

struct AttentionBackwardCall {
  std::string_view operation;
  int order;
  TensorRef q;
  TensorRef k;
  TensorRef v;
  std::optional<TensorRef> q_offsets = std::nullopt;
  std::optional<TensorRef> kv_offsets = std::nullopt;
  TensorRef out;  ///< the second order takes only its extents
  std::optional<TensorRef> lse;
  Upstream upstream;
  AttentionTangents tangents;
  AttentionSecondGradients gradients;
  AttentionOptions options;
};

/// Calls `visit` with each input that the products read.
template <class Call, class Visit>
void for_each_operand(Call& call, const Visit& visit) {
  for (auto* operand : {&call.q, &call.k, &call.v, &call.upstream.result}) visit(*operand);
  if (call.order == 1) visit(call.out);
  for (auto* tangent : {&call.tangents.q, &call.tangents.k, &call.tangents.v}) {
    if (*tangent) visit(**tangent);
  }
}

struct AttentionBackwardProblem;

/// Of a call whose tensors are `[batch, heads, rows, cols]`, and whose gradients are the terms.
AttentionBackwardProblem problem_of(const AttentionBackwardCall& call);

/// Enqueues its canonical problems, and the sums for any input that is broadcast.
void differentiate(const Executor& executor, AttentionBackwardCall call);

}  // namespace quern::detail
