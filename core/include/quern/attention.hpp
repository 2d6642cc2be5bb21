#pragma once

#include <algorithm>

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class Exec, class Q, class K, class V, class Out>
constexpr void check_attention_types() {
  check_tensors<Exec, Out, Q, K, V>();
  static_assert(rank_within<Q>(1, 4), "quern::attention: q must have 1 to 4 dimensions");
  static_assert(rank_within<K>(2, 4) && rank_within<V>(2, 4),
                "quern::attention: k and v must have 2 to 4 dimensions");
  if constexpr (are_views<Q, K, V, Out>) {
    constexpr int key_rank = std::max(rank_of<K>, rank_of<V>);
    static_assert(rank_of<Q> > 1 || key_rank == 2,
                  "quern::attention: a rank-1 q goes with rank-2 k and v");
    static_assert(rank_of<Out> == (rank_of<Q> == 1 ? 1 : std::max(rank_of<Q>, key_rank)),
                  "quern::attention: out must have the highest rank of q, k and v, or be rank-1 "
                  "beside a rank-1 q");
  }
}

}  // namespace detail

/// Enqueues `out = softmax(scale * q k^T) v` on `exec`, with no score matrix in memory. Tensors
/// are `[batch, heads, length, dim]` in any memory order; leading dimensions may be left out.
/// Query head `h` uses key head `h / (heads / key_heads)`. A query that sees no key gives 0.
template <detail::Instance Exec, Tensor Q, Tensor K, Tensor V, Tensor Out>
void attention(const Exec& exec, const Q& q, const K& k, const V& v, const Out& out,
               const AttentionOptions& options = {}) {
  detail::check_attention_types<Exec, Q, K, V, Out>();
  detail::attention(detail::executor_of(exec), q, k, v, out, options);
}

template <Tensor Q, Tensor K, Tensor V, Tensor Out>
void attention(const Q& q, const K& k, const V& v, const Out& out,
               const AttentionOptions& options = {}) {
  quern::attention(detail::default_instance(out), q, k, v, out, options);
}

/// Enqueues the gradients of `attention`, whose result was `out`. It reads the `lse` that the
/// forward call left in the options. `upstream` is `grad_out` or `{grad_out, grad_lse}`.
template <detail::Instance Exec, Tensor X>
void attention_backward(const Exec& exec, const Upstream& upstream, const X& q, const TensorRef& k,
                        const TensorRef& v, const TensorRef& out,
                        const AttentionGradients& gradients, const AttentionOptions& options) {
  detail::check_data<Exec, X>();
  detail::attention_backward(detail::executor_of(exec), upstream, q, k, v, out, gradients, options);
}

template <Tensor X>
void attention_backward(const Upstream& upstream, const X& q, const TensorRef& k,
                        const TensorRef& v, const TensorRef& out,
                        const AttentionGradients& gradients, const AttentionOptions& options) {
  quern::attention_backward(detail::default_instance(q), upstream, q, k, v, out, gradients,
                            options);
}

/// Enqueues the gradients of `attention_backward`, in float or double. `tangents` are the upstream
/// gradients of its outputs, and `upstream` is what it was given.
template <detail::Instance Exec, Tensor X>
void attention_double_backward(const Exec& exec, const AttentionTangents& tangents,
                               const Upstream& upstream, const X& q, const TensorRef& k,
                               const TensorRef& v, const AttentionSecondGradients& gradients,
                               const AttentionOptions& options = {}) {
  detail::check_data<Exec, X>();
  detail::attention_double_backward(detail::executor_of(exec), tangents, upstream, q, k, v,
                                    gradients, options);
}

template <Tensor X>
void attention_double_backward(const AttentionTangents& tangents, const Upstream& upstream,
                               const X& q, const TensorRef& k, const TensorRef& v,
                               const AttentionSecondGradients& gradients,
                               const AttentionOptions& options = {}) {
  quern::attention_double_backward(detail::default_instance(q), tangents, upstream, q, k, v,
                                   gradients, options);
}

namespace reference {

template <Tensor Q, Tensor K, Tensor V, Tensor Out>
void attention(const Q& q, const K& k, const V& v, const Out& out,
               const AttentionOptions& options = {}) {
  detail::check_attention_types<detail::ReferenceSpace, Q, K, V, Out>();
  detail::reference_attention(q, k, v, out, options);
}

template <Tensor X>
void attention_backward(const Upstream& upstream, const X& q, const TensorRef& k,
                        const TensorRef& v, const TensorRef& out,
                        const AttentionGradients& gradients, const AttentionOptions& options) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_attention_backward(upstream, q, k, v, out, gradients, options);
}

template <Tensor X>
void attention_double_backward(const AttentionTangents& tangents, const Upstream& upstream,
                               const X& q, const TensorRef& k, const TensorRef& v,
                               const AttentionSecondGradients& gradients,
                               const AttentionOptions& options = {}) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_attention_double_backward(tangents, upstream, q, k, v, gradients, options);
}

}  // namespace reference
}  // namespace quern
