// The atoms over mma.sync. Each is 16 x 16, as two instructions side by side. The lane maps are
// those of the PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type", "... for
// mma.m16n8k8" and "ldmatrix".
#pragma once

#include <cstdint>
#include <type_traits>

#include <Kokkos_Core.hpp>

#include "backends/portable/atom.hpp"
#include "core/kernels/tiles.hpp"

namespace quern::detail::cuda {

/// A sum lies in the lanes in the same way for every type.
template <class Real>
struct MmaSums {
  static constexpr int rows = 16;
  static constexpr int cols = 16;
  static constexpr int lane_rows = 2;
  static constexpr int lane_cols = 4;
  static constexpr int run = 2;
  static constexpr int lanes_per_row = 4;
  static constexpr int lane_step = 1;

  struct Sum {
    Real values[lane_rows][lane_cols];
  };

  QUERN_INLINE static int row(int lane, int i) { return lane / 4 + 8 * i; }
  QUERN_INLINE static int col(int lane, int j) { return lane % 4 * 2 + j % 2 + j / 2 * 8; }
};

/// For 16-bit types.
template <class Backend, class T>
struct NarrowAtom : MmaSums<float> {
  static constexpr int depth = 16;

  /// Four 8 x 8 blocks. A lane holds two neighbours in depth of each.
  struct Operand {
    std::uint32_t blocks[4];
  };
  using A = Operand;  ///< blocks in the order (row, depth) = (0, 0), (8, 0), (0, 8), (8, 8)
  using B = Operand;  ///< blocks in the order (col, depth) = (0, 0), (0, 8), (8, 0), (8, 8)

  template <class Tile>
  QUERN_INLINE static A load_a(const Tile& tile, int first_row, int first_depth, int lane) {
    return load(tile, first_row, first_depth, lane & 8, lane / 16 * 8, lane % 8);
  }

  template <class Tile>
  QUERN_INLINE static B load_b(const Tile& tile, int first_col, int first_depth, int lane) {
    return load(tile, first_col, first_depth, lane / 16 * 8, lane & 8, lane % 8);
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
  /// Each lane names one 16-byte line of its block, which is `(down, in)` from `(outer, deep)`.
  template <class Tile>
  QUERN_INLINE static Operand load(const Tile& tile, int outer, int deep, int down, int in,
                                   int line) {
    Operand operand;
    Backend::template ldmatrix<!Tile::along_depth>(
        operand.blocks, Tile::along_depth ? tile.at(outer, deep, down + line, in)
                                          : tile.at(outer, deep, down, in + line));
    return operand;
  }
};

/// For double, and for float as TF32. The instruction has depths `t` and `t + 4` in a lane. Both
/// operands give it `2 t` and `2 t + 1` there instead, which is how a sum lies.
template <class Backend, class Real>
struct WideAtom : MmaSums<Real> {
  using Sum = typename MmaSums<Real>::Sum;
  static constexpr int depth = 8;

  /// In the order (outer, depth) = (0, 0), (8, 0), (0, 1), (8, 1).
  struct Operand {
    Real values[4];
  };
  using A = Operand;
  using B = Operand;

  template <class Tile>
  QUERN_INLINE static A load_a(const Tile& tile, int first_row, int first_depth, int lane) {
    Operand operand;
    QUERN_UNROLL
    for (int i = 0; i < 2; ++i) {
      const auto at = [&](int k) {
        return tile.at(first_row + 8 * i, first_depth + k, lane / 4, lane % 4 * 2);
      };
      const auto pair =
          Tile::along_depth ? Backend::template load<2>(at(0)) : Pack<Real, 2>{*at(0), *at(1)};
      operand.values[i] = pair[0];
      operand.values[i + 2] = pair[1];
    }
    return operand;
  }

  template <class Tile>
  QUERN_INLINE static B load_b(const Tile& tile, int first_col, int first_depth, int lane) {
    return load_a(tile, first_col, first_depth, lane);
  }

  QUERN_INLINE static A to_a(const Sum& sum, int step, int /*lane*/) {
    const int j = 2 * step;
    return {sum.values[0][j], sum.values[1][j], sum.values[0][j + 1], sum.values[1][j + 1]};
  }

  QUERN_INLINE static void multiply_add(Sum& sum, const A& a, const B& b) {
    QUERN_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Real column[] = {b.values[half], b.values[half + 2]};
      Backend::mma_m16n8k8(&sum.values[0][2 * half], &sum.values[1][2 * half], a.values, column);
    }
  }
};

/// A factor is its nearest TF32 number, `high`. If `Split`, what that leaves is a second term,
/// `low`, and only the product of the two lows is left out: each product is then right to 2^-21.
///
/// - The matrix units truncate their sums, so here they add up one atom's depth, and no more.
/// - `low` is scaled up, to keep its bits where the factor is tiny.
/// - A factor that is not finite makes its `low` NaN, and so the sum of the cross terms. That sum
///   then gives way to the product of the highs, which is what plain floats would give.
template <class Backend, bool Split>
struct Tf32Atom : MmaSums<float> {
  using Half = WideAtom<Backend, float>;
  static constexpr int halves = Split ? 2 : 1;
  static constexpr int depth = halves * Half::depth;

  struct Operand {
    typename Half::Operand high[halves];
    typename Half::Operand low[halves];
  };
  using A = Operand;
  using B = Operand;

  template <class Tile>
  QUERN_INLINE static A load_a(const Tile& tile, int first_row, int first_depth, int lane) {
    return split([&](int h) { return Half::load_a(tile, first_row, first_depth + 8 * h, lane); });
  }

  template <class Tile>
  QUERN_INLINE static B load_b(const Tile& tile, int first_col, int first_depth, int lane) {
    return load_a(tile, first_col, first_depth, lane);
  }

  QUERN_INLINE static A to_a(const Sum& sum, int step, int lane) {
    return split([&](int h) { return Half::to_a(sum, step + h, lane); });
  }

  QUERN_INLINE static void multiply_add(Sum& sum, const A& a, const B& b) {
    if constexpr (Split) {
      Sum highs{};
      Sum cross{};
      QUERN_UNROLL
      for (int h = 0; h < halves; ++h) {
        Half::multiply_add(cross, a.low[h], b.high[h]);
        Half::multiply_add(highs, a.high[h], b.high[h]);
        Half::multiply_add(cross, a.high[h], b.low[h]);
      }
      QUERN_UNROLL
      for (int n = 0; n < lane_rows * lane_cols; ++n) {
        const int i = n / lane_cols;
        const int j = n % lane_cols;
        const float correction = Backend::max(lowest_finite<float>, cross.values[i][j]);
        sum.values[i][j] += Backend::multiply_add(correction, 1 / low_scale, highs.values[i][j]);
      }
    } else {
      Half::multiply_add(sum, a.high[0], b.high[0]);
    }
  }

 private:
  static constexpr float low_scale = 0x1p10F;

  /// Never rounds up to infinity.
  QUERN_INLINE static float nearest_tf32(float x) {
    const auto bits = Kokkos::bit_cast<std::uint32_t>(x);
    const bool has_room = Kokkos::fabs(x) < 0x1.ffcp127F;
    return Kokkos::bit_cast<float>((has_room ? bits + 0x1000 : bits) & 0xffffe000);
  }

  template <class Load>
  QUERN_INLINE static Operand split(const Load& load) {
    Operand terms;
    QUERN_UNROLL
    for (int h = 0; h < halves; ++h) {
      const auto whole = load(h);
      QUERN_UNROLL
      for (int n = 0; n < 4; ++n) {
        terms.high[h].values[n] = nearest_tf32(whole.values[n]);
        terms.low[h].values[n] = (whole.values[n] - terms.high[h].values[n]) * low_scale;
      }
    }
    return terms;
  }
};

template <class Backend, AtomKind Kind>
using FloatAtom = std::conditional_t<
    Kind == AtomKind::plain, portable::FmaAtom<Backend, float, 4, 2, 4, 4>,
    std::conditional_t<Kind == AtomKind::thin, portable::FmaAtom<Backend, float, 32, 4, 1, 4>,
                       Tf32Atom<Backend, Kind == AtomKind::split_tf32>>>;

template <class Backend, class T, AtomKind Kind>
using Atom = std::conditional_t<
    sizeof(T) == 2, NarrowAtom<Backend, T>,
    std::conditional_t<sizeof(T) == 4, FloatAtom<Backend, Kind>, WideAtom<Backend, double>>>;

}  // namespace quern::detail::cuda
