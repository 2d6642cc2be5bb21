#pragma once

#include <quern/detail/static_checks.hpp>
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

namespace reference {

template <Tensor Q, Tensor K, Tensor V, Tensor QOffsets, Tensor KvOffsets, Tensor Out>
void attention_varlen(const Q& q, const K& k, const V& v, const QOffsets& q_offsets,
                      const KvOffsets& kv_offsets, const Out& out,
                      const AttentionOptions& options = {}) {
  detail::check_attention_varlen_types<detail::ReferenceSpace, Q, K, V, QOffsets, KvOffsets, Out>();
  detail::reference_attention_varlen(q, k, v, q_offsets, kv_offsets, out, options);
}

}  // namespace reference
}  // namespace quern
