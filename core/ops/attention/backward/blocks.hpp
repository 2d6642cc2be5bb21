// How the backward pass cuts queries and keys into blocks, and which of the others each one meets.
#pragma once

#include "core/ops/attention/backward/problem.hpp"
#include "core/ops/attention/packing.hpp"

namespace quern::detail {

/// Some consecutive queries or keys of one sequence and head.
struct TokenBlock {
  /// The others that any of them meets. The first is aligned for any pack.
  QUERN_INLINE Index begin() const { return max(low, 0) & -16; }
  QUERN_INLINE Index end() const { return active == 0 ? 0 : min(high + active - 1, others); }

  /// Whether any of `tokens` from `first` on meets any of `step` others from `first_other` on.
  QUERN_INLINE bool meets(int first, int tokens, Index first_other, int step) const {
    return first < active && first_other < high + first + tokens - 1 &&
           low + first < first_other + step;
  }

  /// What the tokens from `first` on have of a tensor with a row for each.
  template <class Element, class Void>
  QUERN_INLINE Matrix<Element> rows_in(const Heads<Void>& tensor, Index of_head, int first) const {
    Matrix<Element> rows = tensor.template at<Element>(batch, of_head).from(row + first, 0);
    rows.rows = count - first;
    return rows;
  }

  Index batch;
  Index head;       ///< a key head, for keys
  Index row;        ///< of the first token, in its tensors
  Index other_row;  ///< of the sequence's first on the other side
  Index others;
  Index low;  ///< token `i` meets those of the others `[low + i, high + i)` that there are
  Index high;
  int count;   ///< perhaps none
  int active;  ///< keys beyond the sequence's length are not
  bool is_bad;
};

/// A block takes the others in steps from its `begin()` on. This says what some of its tokens have
/// of each.
struct alignas(16) StepRanges {
  /// For so many `tokens` from `first` on.
  QUERN_INLINE static StepRanges of(const TokenBlock& block, int first, int tokens, int step) {
    const Index begin = block.begin();
    const int all = count_of(block, step);
    const auto within = [&](Index other) { return clamp_to((other - begin) / step, all); };
    const Index low = block.low + first;
    const Index high = block.high + first;
    return {within(low), first < block.active ? within(high + tokens - 1 + step - 1) : 0,
            within(low + tokens - 1 + step - 1),
            first + tokens <= block.active ? within(min(high, block.others)) : 0};
  }

  QUERN_INLINE static int count_of(const TokenBlock& block, int step) {
    return static_cast<int>(divide_up(max(block.end() - block.begin(), 0), step));
  }

  /// Whether any pair is in the band, and whether all are.
  QUERN_INLINE bool meets(int step) const { return step >= first_met && step < end_of_met; }
  QUERN_INLINE bool is_inside(int step) const {
    return step >= first_inside && step < end_of_inside;
  }

  int first_met;
  int end_of_met;
  int first_inside;
  int end_of_inside;
};

/// Which of a block's `Tokens` from `first` on meet which of `Step` others from `first_other` on.
template <int Tokens, int Step>
class TileBand {
 public:
  QUERN_INLINE TileBand(const TokenBlock& block, int first, Index first_other)
      : low_(nearby(block.low + first - first_other)),
        high_(nearby(block.high + first - first_other)),
        end_(nearby(block.others - first_other)),
        rows_(block.active - first) {}

  QUERN_INLINE bool is_whole() const {
    return low_ + Tokens <= 1 && min(high_, end_) >= Step && rows_ >= Tokens;
  }

  QUERN_INLINE bool has(int row, int col) const {
    return row < rows_ && col >= low_ + row && col < min(high_ + row, end_);
  }

 private:
  QUERN_INLINE static int nearby(Index col) {
    constexpr int far = Step + Tokens;
    return clamp_to(col + far, 2 * far) - far;
  }

  int low_;
  int high_;
  int end_;
  int rows_;
};

struct Sequence {
  QUERN_INLINE Sequence(const AttentionProblem& problem, Index number)
      : batch(problem.q_offsets ? 0 : number), slots{problem.q.first.rows, problem.k.first.rows} {
    if (problem.q_offsets) {
      narrow_to(problem.q_offsets, number, rows[query_side], slots[query_side]);
      narrow_to(problem.kv_offsets, number, rows[key_side], slots[key_side]);
    }
    keys = problem.kv_lengths ? problem.kv_lengths[number] : slots[key_side];
    is_bad = keys < 0 || keys > slots[key_side];
    if (is_bad) keys = 0;
    const Index origin = problem.band.origin(slots[query_side], keys);
    low = problem.band.low(origin);
    high = problem.band.high(origin);
  }

  /// Up to `most` tokens from `first` on.
  QUERN_INLINE TokenBlock block(Side side, Index head, Index first, int most) const {
    const bool has_keys = side == key_side;
    const int count = clamp_to(slots[side] - first, most);
    return {.batch = batch,
            .head = head,
            .row = rows[side] + first,
            .other_row = rows[other(side)],
            .others = has_keys ? slots[query_side] : keys,
            .low = first + (has_keys ? 1 - high : low),
            .high = first + (has_keys ? 1 - low : high),
            .count = count,
            .active = has_keys ? clamp_to(keys - first, count) : count,
            .is_bad = is_bad};
  }

  Index batch;
  Index rows[2] = {};  ///< where each side begins in its tensors
  Index slots[2];
  Index keys;  ///< within its length
  Index low;   ///< its first query sees the keys `[low, high)`
  Index high;
  bool is_bad;  ///< its length is out of range, so it has no keys and its gradients are NaN
};

/// Numbers the blocks of one side. Under a causal mask, those with the most work come first.
template <class Backend, Side Own>
class TokenBlocks {
 public:
  struct Place {
    Sequence sequence;
    Index head;
    Index first;  ///< perhaps beyond the sequence
  };

  TokenBlocks(const AttentionBackwardProblem& problem, int tokens)
      : tokens_(tokens), heads_(Own == query_side ? problem.forward.heads : problem.key_heads()) {
    const AttentionProblem& forward = problem.forward;
    const Index rows = (Own == query_side ? forward.q : forward.k).first.rows;
    per_head_ = forward.q_offsets ? rows / tokens + forward.sequences : divide_up(rows, tokens);
    count_ = per_head_ * heads_ * forward.batches();
  }

  Index count() const { return count_; }

  /// All lanes must make the call.
  QUERN_INLINE Place at(const AttentionProblem& problem, Index number, int lane) const {
    const Index turn = divmod(number, per_head_);
    const Index head = divmod(number, heads_);
    Index slot = Own == query_side ? per_head_ - 1 - turn : turn;
    const Integers& offsets = Own == query_side ? problem.q_offsets : problem.kv_offsets;
    if (offsets) number = sequence_at<Backend>(offsets, problem.sequences, tokens_, slot, lane);
    const Sequence sequence(problem, number);
    if (offsets) slot -= number + sequence.rows[Own] / tokens_;
    return {sequence, head, slot < 0 ? sequence.slots[Own] : slot * tokens_};
  }

 private:
  int tokens_;
  Index heads_;
  Index per_head_;
  Index count_;
};

}  // namespace quern::detail
