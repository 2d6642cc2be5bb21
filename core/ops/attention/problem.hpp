#pragma once

#include <cstdint>
#include <string_view>

#include <quern/options.hpp>

#include "core/base/footprint.hpp"
#include "core/math/dropout.hpp"
#include "core/tile/runs.hpp"

namespace quern::detail {

/// A `[batch, heads, rows, cols]` tensor. One that is absent has null data.
template <class Void>
struct Heads {
  QUERN_INLINE explicit operator bool() const { return first.data != nullptr; }

  template <class Element>
  QUERN_INLINE Matrix<Element> at(Index batch, Index head) const {
    return first.template as<Element>(batch * batch_stride + head * head_stride);
  }

  Matrix<Void> first = {};
  Index batch_stride = 0;
  Index head_stride = 0;
};

/// Which page holds which of a sequence's keys, or none. With one, the batches of `k` and `v` are
/// the pages, and their rows are as many as a sequence's pages can hold.
struct PageTable {
  QUERN_INLINE explicit operator bool() const { return static_cast<bool>(numbers); }

  QUERN_INLINE Index number(Index sequence, Index page) const {
    return numbers[sequence * sequence_stride + page * page_stride];
  }
  QUERN_INLINE bool has(Index page) const {
    return static_cast<std::uint64_t>(page) < static_cast<std::uint64_t>(count);
  }

  Integers numbers = {};  ///< with the stride 1
  Index sequence_stride = 0;
  Index page_stride = 0;
  Index count = 0;  ///< of the pages that there are
  Runs slots = Runs();
};

/// A query sees the keys from `left` before its position to `right` after it. Neither is more than
/// the number of queries and keys together, which stands for no limit.
struct Band {
  /// The position of a sequence's first query.
  template <class Position>
  QUERN_INLINE Position origin(Position queries, Position keys) const {
    return from_end ? keys - queries : 0;
  }

  // The query at `position` sees `[low, high)`.

  template <class Position>
  QUERN_INLINE Position low(Position position) const {
    return position - static_cast<Position>(left);
  }

  template <class Position>
  QUERN_INLINE Position high(Position position) const {
    return position + static_cast<Position>(right) + 1;
  }

  bool from_end;  ///< whether the last query is at the last key, or the first at the first
  Index left;
  Index right;
};

/// Which outputs get the result for no keys, 0 and -inf, at tokens that no packed sequence covers.
/// A caller that has made them itself must not hand them on half written.
struct ClearedOutputs {
  bool out = false;
  bool lse = false;
};

/// Where a problem lies in the call from which it was cut, whose heads dropout counts.
struct SlabOrigin {
  Index first_head = 0;   ///< among those of all sequences
  Index other_heads = 0;  ///< of a sequence
};

inline constexpr Index max_head_dim = 1024;

/// Up to so many queries of a sequence go by groups.
inline constexpr int few_queries = 16;

/// Packed sequences are one batch, in which the offsets say which rows belong together.
struct AttentionProblem {
  std::string_view operation() const {
    return pages ? "attention_paged" : q_offsets ? "attention_varlen" : "attention";
  }

  /// Whether the scale must come before the softmax, and cannot be a part of it.
  QUERN_INLINE bool needs_scaled_scores() const {
    return bias || softcap != 0 || is_extreme_scale(scale);
  }

  /// The factor that the scores still lack when they reach the softmax.
  double pending_scale() const { return needs_scaled_scores() ? 1 : scale; }
  /// Whether it has options that only the general kernels take.
  bool is_general() const { return needs_scaled_scores() || mask || dropout.is_on(); }

  /// Whether 32 bits hold its positions, and the number of any block of queries.
  bool is_small() const {
    const Index blocks =
        q_offsets ? q.first.rows / 16 + sequences : divide_up(q.first.rows, 16) * sequences;
    return max(max(q.first.rows, k.first.rows), blocks * heads) < Index{1} << 28;
  }

  /// Among all of the call's.
  QUERN_INLINE Index head_number(Index batch, Index head) const {
    return origin.first_head + batch * (heads + origin.other_heads) + head;
  }

  Index widest_dim() const { return max(k.first.cols, v.first.cols); }

  /// A group is the queries of one sequence that share a key head.
  Index groups() const { return sequences * (heads / heads_per_key_head); }
  QUERN_INLINE Index group_rows() const { return heads_per_key_head * q.first.rows; }

  QUERN_INLINE Index batches() const { return q_offsets ? 1 : sequences; }

  /// The mean lengths of a sequence.
  Index mean_queries() const { return q.first.rows / (q_offsets ? sequences : 1); }
  Index mean_keys() const { return k.first.rows / (q_offsets ? sequences : 1); }

  /// Whether a sequence's keys may end before those of `k` do.
  QUERN_INLINE bool has_lengths() const { return kv_lengths || kv_offsets; }

  /// Of a cache, only the device knows what is in use, so only a small one counts.
  Footprints inputs() const {
    const auto of = [&](const Heads<const void>& tensor, ElementType held, Index count) {
      return footprint_of(tensor.first, held)
          .along(count, tensor.head_stride)
          .along(batches(), tensor.batch_stride);
    };
    const Index key_heads = heads / heads_per_key_head;
    const bool is_large = of(k, type, key_heads).bytes() > 1 << 20;
    if (pages || (kv_lengths && is_large)) return {of(q, type, heads)};
    return {of(q, type, heads), of(k, type, key_heads), of(v, type, key_heads),
            bias ? of(bias, bias_type, heads) : of(mask, ElementType::boolean, heads)};
  }

  ElementType type;
  Heads<const void> q;
  Heads<const void> k;
  Heads<const void> v;
  Heads<void> out;
  Heads<void> lse;         ///< one column
  Heads<const void> bias;  ///< a row for each of `q`'s, and a column for each row of `k`
  Heads<const void> mask;  ///< likewise
  ElementType bias_type;
  Index sequences;  ///< batches, or packed ones
  Index heads;
  Index heads_per_key_head;
  Integers q_offsets;
  Integers kv_offsets;
  Integers kv_lengths;
  Band band;
  double scale;
  double softcap;
  DropoutDraw dropout;  ///< over the elements of `[batch, heads, rows of q, rows of k]`
  Precision precision;
  PageTable pages = {};
  ClearedOutputs cleared = {};
  SlabOrigin origin = {};
  /// With several, the keys that a block of queries sees are split. Each part has further batches
  /// of `out` and `lse`, both in the type of the sums, as the parts may cancel. `lse` then has two
  /// columns: the maximum, and the sum of the weights.
  int key_parts = 1;
};

// The arguments must have passed their checks, and `out` must have elements.

AttentionProblem dense_problem(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                               const MutableTensorRef& out, const AttentionOptions& options);

AttentionProblem packed_problem(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                                const TensorRef& q_offsets, const TensorRef& kv_offsets,
                                const MutableTensorRef& out, const AttentionOptions& options,
                                ClearedOutputs cleared);

AttentionProblem paged_problem(const TensorRef& q, const TensorRef& k_pages,
                               const TensorRef& v_pages, const TensorRef& page_table,
                               const TensorRef& kv_lengths, const MutableTensorRef& out,
                               const AttentionOptions& options);

}  // namespace quern::detail
