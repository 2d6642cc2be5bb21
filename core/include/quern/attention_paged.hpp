#pragma once

#include <algorithm>

#include <quern/detail/static_checks.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class Exec, class Integers>
constexpr void check_paging_type() {
  if constexpr (are_views<Integers>) {
    constexpr auto type = ViewAdapter<Integers>::type;
    static_assert(
        type == ElementType::int32 || type == ElementType::int64,
        "quern::attention_paged: page numbers and lengths must be 32- or 64-bit integers");
    check_reach<Exec, Integers>();
  }
}

template <class Exec, class Q, class K, class V, class Table, class Lengths, class Out>
constexpr void check_attention_paged_types() {
  check_tensors<Exec, Out, Q, K, V>();
  check_paging_type<Exec, Table>();
  check_paging_type<Exec, Lengths>();
  static_assert(rank_within<Q>(2, 4), "quern::attention_paged: q must have 2 to 4 dimensions");
  static_assert(rank_within<K>(4, 4) && rank_within<V>(4, 4),
                "quern::attention_paged: k_pages and v_pages must be [page, key heads, slot, dim]");
  static_assert(rank_within<Table>(1, 2),
                "quern::attention_paged: page_table must be [batch, pages] or [pages]");
  static_assert(rank_within<Lengths>(0, 1),
                "quern::attention_paged: kv_lengths must be [batch] or one integer");
  if constexpr (are_views<Q, Table, Out>) {
    static_assert(rank_of<Out> == std::max(rank_of<Q>, rank_of<Table> + 2),
                  "quern::attention_paged: out must have 4 dimensions, or 3 if neither q nor "
                  "page_table has a batch");
  }
}

}  // namespace detail

/// Enqueues `attention` over a paged cache on `exec`. Pages are `[page, key heads, slot, dim]`, of
/// any size. Sequence `i` has `kv_lengths[i]` keys, which fill the pages `page_table[i]` in order.
/// Unused slots and entries of the table may hold anything. Bias, mask and dropout count a
/// sequence's keys in that order, up to as many as a row of the table has room for.
template <detail::Instance Exec, Tensor Q, Tensor K, Tensor V, Tensor Table, Tensor Lengths,
          Tensor Out>
void attention_paged(const Exec& exec, const Q& q, const K& k_pages, const V& v_pages,
                     const Table& page_table, const Lengths& kv_lengths, const Out& out,
                     const AttentionOptions& options = {}) {
  detail::check_attention_paged_types<Exec, Q, K, V, Table, Lengths, Out>();
  detail::attention_paged(detail::executor_of(exec), q, k_pages, v_pages, page_table, kv_lengths,
                          out, options);
}

template <Tensor Q, Tensor K, Tensor V, Tensor Table, Tensor Lengths, Tensor Out>
void attention_paged(const Q& q, const K& k_pages, const V& v_pages, const Table& page_table,
                     const Lengths& kv_lengths, const Out& out,
                     const AttentionOptions& options = {}) {
  quern::attention_paged(detail::default_instance(out), q, k_pages, v_pages, page_table, kv_lengths,
                         out, options);
}

namespace reference {

template <Tensor Q, Tensor K, Tensor V, Tensor Table, Tensor Lengths, Tensor Out>
void attention_paged(const Q& q, const K& k_pages, const V& v_pages, const Table& page_table,
                     const Lengths& kv_lengths, const Out& out,
                     const AttentionOptions& options = {}) {
  detail::check_attention_paged_types<detail::ReferenceSpace, Q, K, V, Table, Lengths, Out>();
  detail::reference_attention_paged(q, k_pages, v_pages, page_table, kv_lengths, out, options);
}

}  // namespace reference
}  // namespace quern
