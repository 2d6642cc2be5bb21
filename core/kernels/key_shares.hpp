// How the keys of all groups are shared out. Lengths are known only on the device, so each team
// finds its own share: it lays the groups' tiles of keys end to end, and takes an equal stretch.
#pragma once

#include "core/kernels/attention_problem.hpp"
#include "core/kernels/reduce.hpp"

namespace quern::detail {

/// What some query of a sequence sees.
struct SequenceKeys {
  QUERN_INLINE SequenceKeys(const AttentionProblem& problem, Index sequence)
      : length(problem.kv_lengths ? problem.kv_lengths[sequence] : problem.k.first.rows),
        is_bad(length < 0 || length > problem.k.first.rows) {
    if (is_bad) length = 0;
    const Index queries = problem.q.first.rows;
    position = problem.band.from_end ? length - queries : 0;
    begin = max(position - problem.band.left, 0) & -16;
    end = min(position + queries + problem.band.right, length);
  }

  Index length;
  bool is_bad;
  Index position;  ///< of the first query
  Index begin;
  Index end;
};

/// A place among all the tiles of keys.
struct ShareStart {
  Index sequence;
  Index key_head;
  Index tile;  ///< within the group
};

template <class Backend, int Keys>
class KeyShares {
  static constexpr int width = Backend::subgroup_width;

 public:
  /// All lanes must make this call, and those of `find`.
  QUERN_INLINE KeyShares(const AttentionProblem& problem, Index key_heads, Index shares, int lane)
      : problem_(problem), key_heads_(key_heads), lane_(lane) {
    total_ = problem.kv_lengths ? tiles_between(0, problem.sequences)
                                : tiles_of(0) * problem.sequences * key_heads;
    size_ = divide_up(total_, shares);
  }

  /// Even a group with no keys has one, so that some team attends to it.
  QUERN_INLINE static Index tiles_of(const SequenceKeys& keys) {
    return max(divide_up(keys.end - keys.begin, Keys), 1);
  }

  QUERN_INLINE Index total() const { return total_; }
  QUERN_INLINE Index size() const { return size_; }

  /// Of a tile that there is.
  QUERN_INLINE ShareStart find(Index tile) const {
    Index sequence = 0;
    if (problem_.kv_lengths) {
      for (Index count = problem_.sequences; count > 1;) {
        const Index half = count / 2;
        const Index before = tiles_between(sequence, sequence + half);
        count = tile < before ? half : count - half;
        if (tile < before) continue;
        sequence += half;
        tile -= before;
      }
    }
    const Index own = take_digit(tile, tiles_of(sequence));
    const Index key_head = take_digit(tile, key_heads_);
    return {sequence + tile, key_head, own};
  }

 private:
  QUERN_INLINE Index tiles_of(Index sequence) const {
    return tiles_of(SequenceKeys(problem_, sequence));
  }

  QUERN_INLINE Index tiles_between(Index first, Index end) const {
    Index tiles = 0;
    for (Index sequence = first + lane_; sequence < end; sequence += width) {
      tiles += tiles_of(sequence);
    }
    return reduce_lanes<Backend>(tiles, Add{}, width) * key_heads_;
  }

  const AttentionProblem& problem_;
  Index key_heads_;
  int lane_;
  Index total_;
  Index size_;
};

}  // namespace quern::detail
