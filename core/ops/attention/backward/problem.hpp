#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "core/ops/attention/problem.hpp"

namespace quern::detail {

/// The backward pass treats queries and keys alike, as far as it can.
enum Side : std::uint8_t { query_side, key_side };

QUERN_INLINE constexpr Side other(Side side) { return side == query_side ? key_side : query_side; }

/// Where a gradient's terms go, if they are wanted: in the data's type, or in that of the sums.
struct Target : Heads<void> {
  ElementType type = ElementType::float32;
};

/// What has a row for each query, or for each key.
struct SideTensors {
  // The operands. Queries have `grad_out` for their values, which has no tangent.
  static constexpr int vectors = 0;
  static constexpr int values = 1;
  static constexpr int vector_tangents = 2;
  static constexpr int value_tangents = 3;

  QUERN_INLINE static constexpr int operands_of(Side side, int order) {
    return order == 1 ? 2 : side == query_side ? 3 : 4;
  }

  QUERN_INLINE bool is_wanted() const { return of_vectors || of_values || of_bias; }

  Heads<const void> operands[4];  ///< a tangent that is zero has no columns
  Target of_vectors;
  Target of_values;
  Target of_bias =
      {};  ///< one column, for a bias that is the same along the other side; for each head
};

/// No gradient here is broadcast. Those of the keys and values are summed over a group's heads.
struct AttentionBackwardProblem {
  /// Beyond this, the rounding of a saved log-sum-exp would show in the weights.
  QUERN_INLINE int largest_trusted_lse() const {
    return type == ElementType::float16 || type == ElementType::bfloat16 ? 1024 : 32;
  }

  QUERN_INLINE bool has_work_for(Side side) const {
    return sides[side].is_wanted() || (side == query_side && of_scores);
  }

  QUERN_INLINE Index key_heads() const { return forward.heads / forward.heads_per_key_head; }

  /// Of a query's statistics, among those of all.
  QUERN_INLINE Index number_of(Index batch, Index head, Index row) const {
    return (batch * forward.heads + head) * forward.q.first.rows + row;
  }
  Index all_queries() const { return number_of(forward.batches(), 0, 0); }

  /// Roughly.
  double pairs() const {
    const Index keys = min(forward.mean_keys(), forward.band.left + forward.band.right + 1);
    return static_cast<double>(all_queries()) * static_cast<double>(keys + 16);
  }

  /// Calls `visit(problem)` for each gradient of packed sequences, as if it were the output of a
  /// forward call that clears the tokens that no sequence covers.
  template <class Visit>
  void for_each_as_output(const Visit& visit) const {
    const auto take = [&](Side side, const Target& target, Index heads) {
      if (!target) return;
      AttentionProblem view = forward;
      if (side == key_side) {
        std::swap(view.q, view.k);
        std::swap(view.q_offsets, view.kv_offsets);
      }
      view.type = target.type;
      view.out = target;
      view.lse = {};
      view.heads = heads;
      view.cleared = {.out = true};
      visit(view);
    };
    for (const Side side : {query_side, key_side}) {
      const Index heads = side == query_side ? forward.heads : key_heads();
      take(side, sides[side].of_vectors, heads);
      take(side, sides[side].of_values, heads);
      take(side, sides[side].of_bias, forward.heads);
    }
    take(query_side, of_grad_lse, forward.heads);
  }

  std::string_view operation;
  ElementType type;
  int order;                 ///< 1, or 2 for the double backward
  AttentionProblem forward;  ///< the first order reads its `out` and `lse`
  SideTensors sides[2];
  Heads<const void> grad_lse;      ///< one column
  Heads<const void> bias_tangent;  ///< as the bias
  Target of_scores = {};           ///< for any other bias; what no band reaches is not written
  Target of_grad_lse;
};

}  // namespace quern::detail
