#pragma once

#include <quern/detail/basic_tensor_ref.hpp>
#include <quern/options.hpp>

#include "core/ops/attention/problem.hpp"

namespace quern::detail {

inline constexpr Index max_head_dim = 1024;

/// The extents of the output. Throws if the three do not go together.
Dims attention_extents(const TensorRef& q, const TensorRef& k, const TensorRef& v);

void check_attention(Memory memory, const TensorRef& q, const TensorRef& k, const TensorRef& v,
                     const TensorRef& out, const AttentionOptions& options);

/// As `attention_extents`, for packed sequences.
Dims attention_varlen_extents(const TensorRef& q, const TensorRef& k, const TensorRef& v);

void check_attention_varlen(Memory memory, const TensorRef& q, const TensorRef& k,
                            const TensorRef& v, const TensorRef& q_offsets,
                            const TensorRef& kv_offsets, const TensorRef& out,
                            const AttentionOptions& options);

/// As `attention_extents`, for a paged cache.
Dims attention_paged_extents(const TensorRef& q, const TensorRef& k_pages, const TensorRef& v_pages,
                             const TensorRef& page_table);

void check_attention_paged(Memory memory, const TensorRef& q, const TensorRef& k_pages,
                           const TensorRef& v_pages, const TensorRef& page_table,
                           const TensorRef& kv_lengths, const TensorRef& out,
                           const AttentionOptions& options);

}  // namespace quern::detail
