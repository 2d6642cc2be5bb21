// How attention's queries are cut into blocks, and which keys each block sees.
#pragma once

#include <type_traits>

#include "core/ops/attention/packing.hpp"
#include "core/ops/attention/problem.hpp"

namespace quern::detail {

/// Some consecutive queries of one sequence and head. A `Position` holds any sum of two lengths.
template <class PositionType>
struct QueryBlock {
  using Position = PositionType;

  /// The first key to visit. It is aligned for any pack.
  QUERN_INLINE Position first_key() const { return max(low, 0) & -16; }

  /// Where the keys end for the first `count` queries.
  QUERN_INLINE Position end_of_keys(int count) const { return min(high + count - 1, keys); }

  /// How far a query's band is from that of `low` and `high`, and the extremes for some queries.
  QUERN_INLINE static int shift(int query) { return query; }
  QUERN_INLINE static int least_shift(int first, int /*count*/) { return first; }
  QUERN_INLINE static int most_shift(int first, int count) { return first + count - 1; }

  /// What the queries from `first` on have of a tensor with a row for each.
  template <class Element, class Void>
  QUERN_INLINE Matrix<Element> rows_in(const Heads<Void>& tensor, int first) const {
    const Position own_batch = std::is_const_v<Void> ? batch : output_batch;
    auto rows = tensor.template at<Element>(own_batch, head).from(query_row + first, 0);
    rows.rows = queries - first;
    return rows;
  }

  /// Leaves it one of so many `parts` of the keys that it sees, as if those were its sequence's.
  QUERN_INLINE void keep_part_of_keys(Position part, const Runs& parts) {
    constexpr int unit = 128;
    const Position seen = max(end_of_keys(queries) - first_key(), 0);
    const Position length =
        parts[(seen + unit - 1) / unit + static_cast<Position>(parts.length()) - 1].run * unit;
    const Position first = min(first_key() + part * length, keys);
    key_row += first;
    keys = min(keys - first, length);
    low -= first;
    high -= first;
  }

  Position batch;
  Position output_batch;
  Position head;
  Position query_row;  ///< of the first query, in `q`
  Position key_row;    ///< of the sequence's first key, in `k`
  int queries;         ///< perhaps none
  Position keys;       ///< of the sequence
  Position low;        ///< query `i` sees those of the keys `[low + i, high + i)` that there are
  Position high;
  bool is_bad;  ///< its length is out of range, so it has no keys and its results are NaN
};

/// Unless it `Splits`, the problem has its keys in one part.
template <class Backend, int Queries, class Position, bool Splits = false>
class QueryBlocks {
 public:
  explicit QueryBlocks(const AttentionProblem& problem)
      : per_head_(problem.q_offsets ? problem.q.first.rows / Queries + problem.sequences
                                    : divide_up(problem.q.first.rows, Queries)),
        heads_(problem.heads),
        per_key_head_(problem.heads_per_key_head),
        per_part_(per_head_.length() * problem.heads * problem.batches()),
        parts_(problem.key_parts),
        batches_(static_cast<Position>(problem.batches())),
        count_(per_part_.length() * problem.key_parts) {}

  QUERN_INLINE Index count() const { return count_; }

  /// The last queries come first: under a causal mask they have the most work. If they `alternate`
  /// with the first, any two in a row have about the same. All lanes must make the call.
  QUERN_INLINE QueryBlock<Position> at(const AttentionProblem& problem, Position number, int lane,
                                       bool alternate = false) const {
    const auto blocks = static_cast<Position>(per_head_.length());
    const bool is_split = Splits && problem.key_parts > 1;
    const auto [part, own_number] = is_split ? per_part_[number] : RunPlace<Position>{0, number};
    number = own_number;
    QueryBlock<Position> block{};
    auto queries = static_cast<Position>(problem.q.first.rows);
    block.keys = static_cast<Position>(problem.k.first.rows);
    Position sequence;
    Position first;
    if (problem.q_offsets) {
      const auto [turn, head] = heads_[number];
      block.head = head;
      const Position slot = blocks - 1 - turn;
      sequence = sequence_at<Backend>(problem.q_offsets, problem.sequences, Queries, slot, lane);
      narrow_to(problem.q_offsets, sequence, block.query_row, queries);
      narrow_to(problem.kv_offsets, sequence, block.key_row, block.keys);
      const Position own = slot - sequence - block.query_row / Queries;
      first = own < 0 ? queries : min(own, queries / Queries + 1) * Queries;
    } else {
      const auto [of_all_heads, turn] = per_head_[number];
      const auto [batch, head] = heads_[of_all_heads];
      block.head = head;
      block.batch = sequence = batch;
      const Position from_end = !alternate      ? turn
                                : turn % 2 == 0 ? turn / 2
                                                : blocks - 1 - turn / 2;
      first = (blocks - 1 - from_end) * Queries;
    }
    if (problem.kv_lengths) {
      const Index length = problem.kv_lengths[sequence];
      block.is_bad = length < 0 || length > block.keys;
      block.keys = block.is_bad ? 0 : static_cast<Position>(length);
    }
    block.query_row += first;
    block.queries = clamp_to(queries - first, Queries);
    const Position position = first + problem.band.origin(queries, block.keys);
    block.low = problem.band.low(position);
    block.high = problem.band.high(position);
    block.output_batch = block.batch + part * batches_;
    if (is_split) block.keep_part_of_keys(part, parts_);
    return block;
  }

  QUERN_INLINE Position key_head_of(const QueryBlock<Position>& block) const {
    return per_key_head_[block.head].run;
  }

 private:
  Runs per_head_;  ///< of the blocks
  Runs heads_;
  Runs per_key_head_;  ///< of the heads
  Runs per_part_;      ///< of the blocks
  Runs parts_;
  Position batches_;
  Index count_;
};

}  // namespace quern::detail
