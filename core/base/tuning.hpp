// The entries of a back end's tuning table. A size is a power of two, unless it says otherwise.
#pragma once

#include <cstdint>

#include "core/base/pack.hpp"

namespace quern::detail {

template <class T, class Value>
constexpr Value by_size(Value two_bytes, Value four_bytes, Value eight_bytes) {
  return sizeof(T) == 2 ? two_bytes : sizeof(T) == 4 ? four_bytes : eight_bytes;
}

/// For kernels that stream along lines.
struct LineTile {
  int threads;
  int packs;  ///< that each thread loads before it uses the first
  int resident_teams = 1;
};

/// For rows held in registers. A table lists these by the rows that they take, shortest first.
struct RowTile {
  constexpr int longest() const { return group * packs; }

  int group;    ///< threads for a row: lanes of a subgroup, or the whole team at its largest
  int packs;    ///< of one row for each thread; any number
  int threads;  ///< at most
  int resident_teams = 1;
  int rows = 1;  ///< for each thread
};

/// The same for short rows that go through scratch together, counted in elements.
struct SpanTile {
  constexpr int longest() const { return group * elements; }

  int group;
  int elements;  ///< any even number
};

/// For rows that take two passes.
struct StreamTile {
  LineTile team;
  int bytes;              ///< that a team would best stage; any number
  int fewest_steps;       ///< for each thread, for which a part is worth a team of its own
  int strip_bytes = 128;  ///< across rows that lie side by side, at least
};

struct TransposeTile {
  int threads;
  int edge;
};

/// A box has `2^slot_bits * 2^turn_bits` elements.
struct BoxTile {
  int threads;
  int slot_bits;
  int turn_bits;
  int resident_teams = 1;
};

/// Which of a back end's matrix atoms to use. One that it lacks is `plain`.
enum class AtomKind : std::uint8_t {
  plain,
  thin,         ///< of very few rows
  tf32,         ///< float, with the factors rounded to TF32
  split_tf32,   ///< float, with each factor as two TF32 terms
  three_terms,  ///< or as three of bfloat16; a sum that is not finite must be worked out again
  finite_tf32,  ///< as `split_tf32` in less work, but an infinite factor gives NaN
};

struct SubgroupGrid {
  int rows = 1;
  int cols = 1;
  int layers = 1;  ///< in depth
};

struct MatmulTile {
  int rows;
  int cols;
  int depth;                    ///< of one step
  SubgroupGrid subgroups = {};  ///< how they share the tile
  int stages = 2;               ///< steps in scratch at a time; any number from 2
  int resident_teams = 1;
  bool two_level_sum = false;  ///< keeps a long sum accurate, with a second set of registers
  AtomKind atom = AtomKind::plain;
  bool interleaves = false;  ///< has a second, faster loop for the steps that touch no edge
  bool shifts =
      false;  ///< takes contiguous lines alone, and loads them in packs however they are aligned
  int unroll = 8;  ///< atoms of depth in one turn of the loop that does not interleave
};

/// The depth of the inner level of a two-level sum. Matrix units round once for many terms.
constexpr int inner_depth(bool on_16_bit_units) { return on_16_bit_units ? 4096 : 256; }

/// For products of so short a depth that a subgroup takes it whole.
struct ShallowTile {
  int rows;
  int lane_cols;
  int depth;  ///< at most
  int step;   ///< of the depth, which a lane loads before it uses the first
  int resident_teams = 1;
};

/// For products whose operands go straight to the matrix units.
struct DirectTile {
  int rows;  ///< of a subgroup
  int cols;
  int steps;      ///< of the depth, which a lane loads before it uses the first
  int subgroups;  ///< of a team, at most
  int resident_teams = 1;
};

/// For the product of one row.
struct VectorTile {
  int threads;
  int cols;  ///< of the output
  int resident_teams = 1;
};

/// A table lists these by dimension. A general one has a `sliced` tile that fits every device. In
/// the backward pass, a team owns `queries` tokens of either side, and `keys` are the other side's.
struct AttentionTile {
  /// At most.
  constexpr int scratch_bytes(int element_bytes) const {
    const int exchanged = layers > 1 ? layers * queries * keys : 0;
    const int carried = 2 * layers * queries;
    return 384 + (queries + 2 * keys) * dim * element_bytes +
           (exchanged + carried) * (element_bytes == 8 ? 8 : 4);
  }

  int queries;
  int keys;  ///< of one step
  int dim;
  int subgroups = 1;
  int resident_teams = 1;
  AtomKind atom = AtomKind::plain;
  bool sliced = false;            ///< takes larger dimensions too
  bool has_lean_queries = false;  ///< backward, one more of their teams is resident
  int layers = 1;  ///< so many subgroups have the same queries, and share the dimensions
  int unroll = 8;  ///< atoms of depth in one turn of the loop for the scores
};

}  // namespace quern::detail
