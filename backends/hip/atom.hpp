// The 16-bit atom of CDNA 2 and later: one v_mfma_f32_16x16x16.
//
// The instruction takes both operands with lane % 16 as the outer index and four neighbours in
// depth from 4 * (lane / 16). It leaves column lane % 16 of the result, from row 4 * (lane / 16)
// on. Swapping the operands transposes that, so a sum lies in the lanes as a left operand does.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/hip/math.hpp"
#include "backends/portable/memory.hpp"

namespace quern::detail::hip {

template <class T>
struct MfmaAtom {
  using Real = float;

  static constexpr int rows = 16;
  static constexpr int cols = 16;
  static constexpr int depth = 16;
  static constexpr int lane_rows = 1;
  static constexpr int lane_cols = 4;
  static constexpr int run = 4;
  static constexpr int lanes_per_row = 4;
  static constexpr int lane_step = 16;

  using A = Pack<T, 4>;
  using B = Pack<T, 4>;

  struct Sum {
    float values[lane_rows][lane_cols];
  };

  __device__ __forceinline__ static int row(int lane, int /*i*/) { return lane % 16; }
  __device__ __forceinline__ static int col(int lane, int j) { return lane / 16 * 4 + j; }

  template <class Tile>
  __device__ __forceinline__ static A load_a(const Tile& tile, int first_outer, int first_depth,
                                             int lane) {
    const int outer = first_outer + lane % 16;
    const int deep = first_depth + lane / 16 * 4;
    if constexpr (Tile::along_depth) {
      return portable::WideTransfers::load<4>(tile.at(outer, deep));
    } else {
      return A::generate([&](int k) { return *tile.at(outer, deep + k); });
    }
  }

  template <class Tile>
  __device__ __forceinline__ static B load_b(const Tile& tile, int first_col, int first_depth,
                                             int lane) {
    return load_a(tile, first_col, first_depth, lane);
  }

  __device__ __forceinline__ static A to_a(const Sum& sum, int /*step*/, int /*lane*/) {
    return narrow<Math, T, 4>([&](int j) { return sum.values[0][j]; });
  }

  __device__ __forceinline__ static void multiply_add(Sum& sum, const A& a, const B& b) {
    using Floats = float __attribute__((ext_vector_type(4)));
    auto c = __builtin_bit_cast(Floats, sum);
    if constexpr (std::is_same_v<T, float16>) {
      using Halves = _Float16 __attribute__((ext_vector_type(4)));
      c = __builtin_amdgcn_mfma_f32_16x16x16f16(__builtin_bit_cast(Halves, b),
                                                __builtin_bit_cast(Halves, a), c, 0, 0, 0);
    } else {
      using Shorts = short __attribute__((ext_vector_type(4)));
      c = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(__builtin_bit_cast(Shorts, b),
                                                    __builtin_bit_cast(Shorts, a), c, 0, 0, 0);
    }
    sum = __builtin_bit_cast(Sum, c);
  }
};

}  // namespace quern::detail::hip
