// The 16-bit atom: 16 x 16 x 16, as two mma.sync.m16n8k16 side by side. The lane maps are those of
// the PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type" and "ldmatrix".
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cuda/math.hpp"
#include "backends/cuda/memory.hpp"

namespace quern::detail::cuda {

template <class T>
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

  __device__ __forceinline__ static int row(int lane, int i) { return lane / 4 + 8 * i; }

  __device__ __forceinline__ static int col(int lane, int j) {
    return lane % 4 * 2 + j % 2 + j / 2 * 8;
  }

  template <class Tile>
  __device__ __forceinline__ static A load_a(const Tile& tile, int first_row, int first_depth,
                                             int lane) {
    return load(tile, first_row + (lane & 8), first_depth + lane / 16 * 8, lane % 8);
  }

  template <class Tile>
  __device__ __forceinline__ static B load_b(const Tile& tile, int first_col, int first_depth,
                                             int lane) {
    return load(tile, first_col + lane / 16 * 8, first_depth + (lane & 8), lane % 8);
  }

  /// A sum lies in the lanes just as a left operand does.
  __device__ __forceinline__ static A to_a(const Sum& sum, int /*step*/, int /*lane*/) {
    A a;
    QUERN_UNROLL
    for (int block = 0; block < 4; ++block) {
      const float* pair = &sum.values[block % 2][block / 2 * 2];
      a.blocks[block] = Math::narrow_pair<T>(pair[0], pair[1]);
    }
    return a;
  }

  __device__ __forceinline__ static void multiply_add(Sum& sum, const A& a, const B& b) {
    multiply_add_half<0>(sum, a, b);
    multiply_add_half<2>(sum, a, b);
  }

 private:
  /// Each lane names one 16-byte line of its block, which starts at `(outer, deep)`.
  template <class Tile>
  __device__ __forceinline__ static Operand load(const Tile& tile, int outer, int deep, int line) {
    Operand operand;
    auto& r = operand.blocks;
    if constexpr (Tile::along_depth) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                   : "r"(shared_address(tile.at(outer + line, deep))));
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                   : "r"(shared_address(tile.at(outer, deep + line))));
    }
    return operand;
  }

  /// The eight columns in which a lane has its values `J` and `J + 1`.
  template <int J>
  __device__ __forceinline__ static void multiply_add_half(Sum& sum, const A& a, const B& b) {
    auto& c = sum.values;
#define QUERN_MMA(type)                                                                           \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                      \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                      \
      : "+f"(c[0][J]), "+f"(c[0][J + 1]), "+f"(c[1][J]), "+f"(c[1][J + 1])                        \
      : "r"(a.blocks[0]), "r"(a.blocks[1]), "r"(a.blocks[2]), "r"(a.blocks[3]), "r"(b.blocks[J]), \
        "r"(b.blocks[J + 1]))
    if constexpr (std::is_same_v<T, float16>) {
      QUERN_MMA("f16");
    } else {
      QUERN_MMA("bf16");
    }
#undef QUERN_MMA
  }
};

}  // namespace quern::detail::cuda
