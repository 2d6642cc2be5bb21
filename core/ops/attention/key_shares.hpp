// How the keys of all groups are shared out among teams.
#pragma once

#include "core/ops/attention/problem.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

/// Either each group is cut into the same number of parts, and part `p` of group `g` has the slot
/// `g + p * groups`. Or the tiles of keys of all groups are laid end to end and cut into equal
/// stretches, and what stretch `s` has of group `g` has the slot `g + s`. That evens out any
/// lengths; as those are known only on the device, each team finds its own stretch.
struct KeySharing {
  QUERN_INLINE bool is_split() const { return parts > 1 || stretches > 0; }
  Index slots(Index groups) const { return groups * parts + stretches; }

  int parts = 1;
  int stretches = 0;
};

/// What some query of a sequence sees.
template <class Position>
struct SequenceKeys {
  QUERN_INLINE SequenceKeys(const AttentionProblem& problem, Position sequence) {
    const Index given = problem.kv_lengths ? problem.kv_lengths[sequence] : problem.k.first.rows;
    is_bad = given < 0 || given > problem.k.first.rows;
    length = is_bad ? 0 : static_cast<Position>(given);
    const auto queries = static_cast<Position>(problem.q.first.rows);
    const Position position = problem.band.origin(queries, length);
    low = problem.band.low(position);
    high = problem.band.high(position);
    begin = max(low, 0) & -16;
    end = min(high + queries - 1, length);
  }

  /// Even a group with no keys has one, so that some team attends to it.
  QUERN_INLINE Position tiles(int keys) const { return max((end - begin + keys - 1) / keys, 1); }

  bool is_bad;
  Position length;
  Position low;  ///< as a `QueryBlock` has them, for the first query
  Position high;
  Position begin;
  Position end;
};

/// A place among all the tiles of keys.
template <class Position>
struct TilePlace {
  Position sequence = 0;
  Position key_head = 0;
  Position tile = 0;  ///< within the group
};

/// All lanes must make each call.
template <class Backend, int Keys, class Position>
class KeyTiles {
  static constexpr int width = Backend::subgroup_width;

 public:
  QUERN_INLINE KeyTiles(const AttentionProblem& problem, Position key_heads, int lane)
      : problem_(problem),
        sequences_(static_cast<Position>(problem.sequences)),
        key_heads_(key_heads),
        lane_(lane) {}

  QUERN_INLINE Position count() const {
    return problem_.kv_lengths ? count(0, sequences_) : of_group(0) * sequences_ * key_heads_;
  }

  /// The place of a tile whose number is below `count()`.
  QUERN_INLINE TilePlace<Position> operator[](Position tile) const {
    Position sequence = 0;
    for (Position left = problem_.kv_lengths ? sequences_ : 1; left > 1;) {
      const Position half = left / 2;
      const Position before = count(sequence, sequence + half);
      left = tile < before ? half : left - half;
      if (tile < before) continue;
      sequence += half;
      tile -= before;
    }
    const Position own = divmod(tile, of_group(sequence));
    const Position key_head = divmod(tile, key_heads_);
    return {sequence + tile, key_head, own};
  }

 private:
  QUERN_INLINE Position of_group(Position sequence) const {
    return SequenceKeys<Position>(problem_, sequence).tiles(Keys);
  }

  QUERN_INLINE Position count(Position first, Position end) const {
    Position tiles = 0;
    QUERN_UNROLL_BY(1)
    for (Position sequence = first + lane_; sequence < end; sequence += width) {
      tiles += of_group(sequence);
    }
    return reduce_lanes<Backend>(tiles, Add{}, width) * key_heads_;
  }

  const AttentionProblem& problem_;
  Position sequences_;
  Position key_heads_;
  int lane_;
};

}  // namespace quern::detail
