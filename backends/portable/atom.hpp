// A matrix atom is the smallest product that a subgroup computes together:
//
//   sum[rows x cols] += a[rows x depth] * b[cols x depth]^T
//
// Every atom has these members, and plain multiply-adds are one atom among the others.
//
//   Sum                   a lane's `lane_rows` x `lane_cols` values of the sum, in `Real`
//   row, col              where in the sum a lane's value (i, j) lies
//   run                   so many of a lane's values are in adjacent columns, from a multiple of it
//   lanes_per_row         the lanes that share a row differ by multiples of `lane_step`
//   load_a, load_b        a lane's part of an operand, from an `OperandTile`
//   to_a                  columns `step * depth` onwards of a sum, as the left operand
//   load_b_of_sum         in place of `load_b` beside that, if it has its depths in another order
//   multiply_add          the product
#pragma once

#include "core/base/pack.hpp"

namespace quern::detail::portable {

/// Lanes form a grid `LanesPerRow` wide, and each owns a `LaneRows` x `LaneCols` block.
template <class Backend, class T, int LanesPerRow, int LaneRows, int LaneCols, int Depth>
struct FmaAtom {
  using Real = RealOf<T>;

  static constexpr int rows = Backend::subgroup_width / LanesPerRow * LaneRows;
  static constexpr int cols = LanesPerRow * LaneCols;
  static constexpr int depth = Depth;
  static constexpr int lane_rows = LaneRows;
  static constexpr int lane_cols = LaneCols;
  static constexpr int run = min(LaneCols, pack_width<T>);
  static constexpr int lanes_per_row = LanesPerRow;
  static constexpr int lane_step = 1;

  template <int Outer>
  struct Operand {
    Real values[Depth][Outer];
  };
  using A = Operand<LaneRows>;
  using B = Operand<LaneCols>;

  struct Sum {
    Real values[LaneRows][LaneCols];
  };

  QUERN_INLINE static int row(int lane, int i) { return lane / LanesPerRow * LaneRows + i; }
  QUERN_INLINE static int col(int lane, int j) { return lane % LanesPerRow * LaneCols + j; }

  template <class Tile>
  QUERN_INLINE static A load_a(const Tile& tile, int first_row, int first_depth, int lane) {
    return load<LaneRows>(tile, first_row, row(lane, 0), first_depth);
  }

  template <class Tile>
  QUERN_INLINE static B load_b(const Tile& tile, int first_col, int first_depth, int lane) {
    return load<LaneCols>(tile, first_col, col(lane, 0), first_depth);
  }

  QUERN_INLINE static A to_a(const Sum& sum, int step, int lane) {
    A a;
    QUERN_UNROLL
    for (int k = 0; k < Depth; ++k) {
      const int column = step * Depth + k;
      const int owner = lane / LanesPerRow * LanesPerRow + column / LaneCols;
      QUERN_UNROLL
      for (int i = 0; i < LaneRows; ++i) {
        a.values[k][i] = Backend::shuffle(sum.values[i][column % LaneCols], owner);
      }
    }
    return a;
  }

  QUERN_INLINE static void multiply_add(Sum& sum, const A& a, const B& b) {
    Sum updated = sum;  // a copy, which a host compiler keeps in registers
    QUERN_UNROLL
    for (int k = 0; k < Depth; ++k) {
      QUERN_UNROLL
      for (int i = 0; i < LaneRows; ++i) {
        QUERN_UNROLL
        for (int j = 0; j < LaneCols; ++j) updated.values[i][j] += a.values[k][i] * b.values[k][j];
      }
    }
    sum = updated;
  }

 private:
  /// An `Outer` x `Depth` block, read in packs along whichever index is contiguous.
  template <int Outer, class Tile>
  QUERN_INLINE static Operand<Outer> load(const Tile& tile, int first_outer, int own,
                                          int first_depth) {
    constexpr bool along_depth = Tile::along_depth;
    constexpr int width = min(along_depth ? Depth : Outer, pack_width<T>);
    Operand<Outer> operand;
    QUERN_UNROLL
    for (int k = 0; k < Depth; k += along_depth ? width : 1) {
      QUERN_UNROLL
      for (int i = 0; i < Outer; i += along_depth ? 1 : width) {
        const auto pack =
            Backend::template load<width>(tile.at(first_outer + i, first_depth + k, own));
        QUERN_UNROLL
        for (int n = 0; n < width; ++n) {
          operand.values[along_depth ? k + n : k][along_depth ? i : i + n] =
              Backend::widen(pack[n]);
        }
      }
    }
    return operand;
  }
};

}  // namespace quern::detail::portable
