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

/// Enqueues its canonical problems, and the sums for any input that is broadcast.
void differentiate(const Executor& executor, AttentionBackwardCall call);

}  // namespace quern::detail
