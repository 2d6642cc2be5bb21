// The 16-bit atom: 16 x 16 x 16, as two mma.sync.m16n8k16 side by side. The lane maps are those of
// the PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type" and "ldmatrix".
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/portable/atom.hpp"

namespace quern::detail::cuda {

template <class Backend, class T>
struct MmaAtom {
  using Real = float;

  static constexpr int rows = 16;
  static constexpr int cols = 16;
  static constexpr int depth = 16;
  static constexpr int lane_rows = 2;
  static constexpr int lane_cols = 4;
  static constexpr int run = 2;
  static constexpr int lanes_per_row = 4;
  static constexpr int lane_step = 1;

  /// Four 8 x 8 blocks. A lane holds two neighbours in depth of each.
  struct Operand {
    std::uint32_t blocks[4];
  };
  using A = Operand;  ///< blocks in the order (row, depth) = (0, 0), (8, 0), (0, 8), (8, 8)
  using B = Operand;  ///< blocks in the order (col, depth) = (0, 0), (0, 8), (8, 0), (8, 8)

  struct Sum {
    float values[lane_rows][lane_cols];
  };

  QUERN_INLINE static int row(int lane, int i) { return lane / 4 + 8 * i; }

  QUERN_INLINE static int col(int lane, int j) { return lane % 4 * 2 + j % 2 + j / 2 * 8; }

  template <class Tile>
  QUERN_INLINE static A load_a(const Tile& tile, int first_row, int first_depth, int lane) {
    return load(tile, first_row + (lane & 8), first_depth + lane / 16 * 8, lane % 8);
  }

  template <class Tile>
  QUERN_INLINE static B load_b(const Tile& tile, int first_col, int first_depth, int lane) {
    return load(tile, first_col + lane / 16 * 8, first_depth + (lane & 8), lane % 8);
  }

  /// A sum lies in the lanes just as a left operand does.
  QUERN_INLINE static A to_a(const Sum& sum, int /*step*/, int /*lane*/) {
    A a;
    QUERN_UNROLL
    for (int block = 0; block < 4; ++block) {
      const float* pair = &sum.values[block % 2][block / 2 * 2];
      a.blocks[block] = Backend::template narrow_pair<T>(pair[0], pair[1]);
    }
    return a;
  }

  QUERN_INLINE static void multiply_add(Sum& sum, const A& a, const B& b) {
    QUERN_UNROLL
    for (int j = 0; j < lane_cols; j += 2) {
      Backend::template mma<T>(&sum.values[0][j], &sum.values[1][j], a.blocks, &b.blocks[j]);
    }
  }

 private:
  /// Each lane names one 16-byte line of its block, which starts at `(outer, deep)`.
  template <class Tile>
  QUERN_INLINE static Operand load(const Tile& tile, int outer, int deep, int line) {
    Operand operand;
    Backend::template ldmatrix<!Tile::along_depth>(
        operand.blocks,
        Tile::along_depth ? tile.at(outer + line, deep) : tile.at(outer, deep + line));
    return operand;
  }
};

template <class Backend, class T>
using Atom = std::conditional_t<sizeof(T) == 2, MmaAtom<Backend, T>,
                                portable::FmaAtom<Backend, T, 4, 2, pack_width<T>, pack_width<T>>>;

}  // namespace quern::detail::cuda
