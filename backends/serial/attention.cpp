// The three attentions.
#include "backends/serial/attention.hpp"

#include "backends/serial/pages.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

using namespace serial;

void reference_attention(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                         const MutableTensorRef& out, const AttentionOptions& options) {
  attention(only_check, q, k, v, out, options);
  attend_batches(q, k, v, out, options);
}

void reference_attention_varlen(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                                const TensorRef& q_offsets, const TensorRef& kv_offsets,
                                const MutableTensorRef& out, const AttentionOptions& options) {
  attention_varlen(only_check, q, k, v, q_offsets, kv_offsets, out, options);
  check_packing("attention_varlen", q, k, q_offsets, kv_offsets);
  attend_packed(q, k, v, q_offsets, kv_offsets, out, options);
}

void reference_attention_paged(const TensorRef& q, const TensorRef& k_pages,
                               const TensorRef& v_pages, const TensorRef& page_table,
                               const TensorRef& kv_lengths, const MutableTensorRef& out,
                               const AttentionOptions& options) {
  attention_paged(only_check, q, k_pages, v_pages, page_table, kv_lengths, out, options);
  attend_pages(q, k_pages, v_pages, page_table, kv_lengths, out, options);
}

}  // namespace quern::detail
