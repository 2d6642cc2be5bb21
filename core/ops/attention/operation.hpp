#pragma once

#include <quern/detail/entry_points.hpp>

#include "core/ops/attention/problem.hpp"

namespace quern::detail {

/// For a caller that has made the outputs itself, and must not hand them on half written.
void attention_varlen(const Executor& executor, const TensorRef& q, const TensorRef& k,
                      const TensorRef& v, const TensorRef& q_offsets, const TensorRef& kv_offsets,
                      const MutableTensorRef& out, const AttentionOptions& options,
                      ClearedOutputs cleared);

}  // namespace quern::detail
