#pragma once

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class Exec, class Offsets>
constexpr void check_offsets_type() {
  if constexpr (are_views<Offsets>) {
    constexpr auto type = ViewAdapter<Offsets>::type;
    static_assert(type == ElementType::int32 || type == ElementType::int64,
                  "quern::attention_varlen: offsets must be 32- or 64-bit integers");
    static_assert(rank_of<Offsets> == 1,
                  "quern::attention_varlen: offsets must have one dimension");
    check_reach<Exec, Offsets>();
  }
}

template <class Exec, class Q, class K, class V, class QOffsets, class KvOffsets, class Out>
constexpr void check_attention_varlen_types() {
  check_tensors<Exec, Out, Q, K, V>();
  static_assert(rank_within<Q>(3, 3) && rank_within<K>(3, 3) && rank_within<V>(3, 3) &&
                    rank_within<Out>(3, 3),
                "quern::attention_varlen: q, k, v and out must be [tokens, heads, dim]");
  check_offsets_type<Exec, QOffsets>();
  check_offsets_type<Exec, KvOffsets>();
}

}  // namespace detail

/// Enqueues `attention` for each of some packed sequences on `exec`. Tensors are
/// `[tokens, heads, dim]`. Sequence `i` has the queries from `q_offsets[i]` up to
/// `q_offsets[i + 1]`, and its keys and values likewise by `kv_offsets`. Tokens of `out` that no
/// sequence covers are not written. Offsets that decrease or leave their tensor throw on the host,
/// and on a GPU make all of the outputs NaN.
template <detail::Instance Exec, Tensor Q, Tensor K, Tensor V, Tensor QOffsets, Tensor KvOffsets,
          Tensor Out>
void attention_varlen(const Exec& exec, const Q& q, const K& k, const V& v,
                      const QOffsets& q_offsets, const KvOffsets& kv_offsets, const Out& out,
                      const AttentionOptions& options = {}) {
  detail::check_attention_varlen_types<Exec, Q, K, V, QOffsets, KvOffsets, Out>();
  detail::attention_varlen(detail::executor_of(exec), q, k, v, q_offsets, kv_offsets, out, options);
}

template <Tensor Q, Tensor K, Tensor V, Tensor QOffsets, Tensor KvOffsets, Tensor Out>
void attention_varlen(const Q& q, const K& k, const V& v, const QOffsets& q_offsets,
                      const KvOffsets& kv_offsets, const Out& out,
                      const AttentionOptions& options = {}) {
  quern::attention_varlen(detail::default_instance(out), q, k, v, q_offsets, kv_offsets, out,
                          options);
}

/// As `attention_backward`. Tokens that no sequence covers get zeros.
template <detail::Instance Exec, Tensor X>
void attention_varlen_backward(const Exec& exec, const Upstream& upstream, const X& q,
                               const TensorRef& k, const TensorRef& v, const TensorRef& q_offsets,
                               const TensorRef& kv_offsets, const TensorRef& out,
                               const AttentionGradients& gradients,
                               const AttentionOptions& options) {
  detail::check_data<Exec, X>();
  detail::attention_varlen_backward(detail::executor_of(exec), upstream, q, k, v, q_offsets,
                                    kv_offsets, out, gradients, options);
}

template <Tensor X>
void attention_varlen_backward(const Upstream& upstream, const X& q, const TensorRef& k,
                               const TensorRef& v, const TensorRef& q_offsets,
                               const TensorRef& kv_offsets, const TensorRef& out,
                               const AttentionGradients& gradients,
                               const AttentionOptions& options) {
  quern::attention_varlen_backward(detail::default_instance(q), upstream, q, k, v, q_offsets,
                                   kv_offsets, out, gradients, options);
}

/// As `attention_double_backward`.
template <detail::Instance Exec, Tensor X>
void attention_varlen_double_backward(const Exec& exec, const AttentionTangents& tangents,
                                      const Upstream& upstream, const X& q, const TensorRef& k,
                                      const TensorRef& v, const TensorRef& q_offsets,
                                      const TensorRef& kv_offsets,
                                      const AttentionSecondGradients& gradients,
                                      const AttentionOptions& options = {}) {
  detail::check_data<Exec, X>();
  detail::attention_varlen_double_backward(detail::executor_of(exec), tangents, upstream, q, k, v,
                                           q_offsets, kv_offsets, gradients, options);
}

template <Tensor X>
void attention_varlen_double_backward(const AttentionTangents& tangents, const Upstream& upstream,
                                      const X& q, const TensorRef& k, const TensorRef& v,
                                      const TensorRef& q_offsets, const TensorRef& kv_offsets,
                                      const AttentionSecondGradients& gradients,
                                      const AttentionOptions& options = {}) {
  quern::attention_varlen_double_backward(detail::default_instance(q), tangents, upstream, q, k, v,
                                          q_offsets, kv_offsets, gradients, options);
}

namespace reference {

template <Tensor Q, Tensor K, Tensor V, Tensor QOffsets, Tensor KvOffsets, Tensor Out>
void attention_varlen(const Q& q, const K& k, const V& v, const QOffsets& q_offsets,
                      const KvOffsets& kv_offsets, const Out& out,
                      const AttentionOptions& options = {}) {
  detail::check_attention_varlen_types<detail::ReferenceSpace, Q, K, V, QOffsets, KvOffsets, Out>();
  detail::reference_attention_varlen(q, k, v, q_offsets, kv_offsets, out, options);
}

template <Tensor X>
void attention_varlen_backward(const Upstream& upstream, const X& q, const TensorRef& k,
                               const TensorRef& v, const TensorRef& q_offsets,
                               const TensorRef& kv_offsets, const TensorRef& out,
                               const AttentionGradients& gradients,
                               const AttentionOptions& options) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_attention_varlen_backward(upstream, q, k, v, q_offsets, kv_offsets, out,
                                              gradients, options);
}

template <Tensor X>
void attention_varlen_double_backward(const AttentionTangents& tangents, const Upstream& upstream,
                                      const X& q, const TensorRef& k, const TensorRef& v,
                                      const TensorRef& q_offsets, const TensorRef& kv_offsets,
                                      const AttentionSecondGradients& gradients,
                                      const AttentionOptions& options = {}) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_attention_varlen_double_backward(tangents, upstream, q, k, v, q_offsets,
                                                     kv_offsets, gradients, options);
}

}  // namespace reference
}  // namespace quern
