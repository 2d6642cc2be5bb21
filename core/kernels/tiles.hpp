// The entries of a back end's tuning table. Every size is a power of two.
#pragma once

#include "core/kernels/pack.hpp"

namespace quern::detail {

/// For kernels that stream along lines.
struct LineTile {
  int threads;
  int packs;  ///< that each thread loads before it uses the first
  int resident_teams = 1;
};

/// For rows held in registers. A table lists these by the rows that they take, shortest first.
struct RowTile {
  /// Of the longest row that it takes.
  constexpr int row_packs() const { return limit > 0 ? limit : tile.threads * tile.packs; }

  LineTile tile;
  int limit = 0;  ///< if it is to take fewer packs than it can hold
};

struct TransposeTile {
  int threads;
  int edge;
};

struct SubgroupGrid {
  int rows = 1;
  int cols = 1;
};

struct MatmulTile {
  int rows;
  int cols;
  int depth;                    ///< of one step
  SubgroupGrid subgroups = {};  ///< how they share the tile
  int stages = 2;               ///< steps in scratch at a time; any number from 2
  int resident_teams = 1;
  bool two_level_sum =
      false;  ///< keeps a long sum accurate, at the cost of a second set of registers
};

struct AttentionTile {
  int queries;
  int keys;  ///< of one step
  int dim;
  int subgroups = 1;  ///< each takes an equal share of the queries
  int resident_teams = 1;
};

}  // namespace quern::detail
