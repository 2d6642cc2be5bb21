// The atoms over mma.sync. Each is 16 x 16, as two instructions side by side. The lane maps are
// those of the PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type", "... for
// mma.m16n8k8" and "ldmatrix".
#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>

#include <Kokkos_Core.hpp>

#include "backends/cuda/three_terms.hpp"
#include "backends/portable/atom.hpp"
#include "core/base/tuning.hpp"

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

  /// Calls `visit(i, j)` for each of a lane's values.
  template <class Visit>
  QUERN_INLINE static void for_each_value(const Visit& visit) {
    QUERN_UNROLL
    for (int n = 0; n < lane_rows * lane_cols; ++n) visit(n / lane_cols, n % lane_cols);
  }

  // A lane's share of an operand, from the `step`th pair of words in its packs of its two rows.

  template <class Operand, class Packed>
  QUERN_INLINE static Operand a_of(const Packed* rows, int step) {
    return {rows[0].words[2 * step], rows[1].words[2 * step], rows[0].words[2 * step + 1],
            rows[1].words[2 * step + 1]};
  }

  template <class Operand, class Packed>
  QUERN_INLINE static Operand b_of(const Packed* rows, int step) {
    return {rows[0].words[2 * step], rows[0].words[2 * step + 1], rows[1].words[2 * step],
            rows[1].words[2 * step + 1]};
  }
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

/// For double, and for float as TF32. A lane holds depths `t` and `t + 4`. Those of a sum are `2 t`
/// and `2 t + 1`, so the right operand of a sum is loaded in that order too.
template <class Backend, class Real>
struct WideAtom : MmaSums<Real> {
  using Sum = typename MmaSums<Real>::Sum;
  static constexpr int depth = 8;

  /// Four 8 x 4 blocks, in the orders of `NarrowAtom`.
  struct Operand {
    Real values[4];
  };
  using A = Operand;
  using B = Operand;

  template <class Tile>
  QUERN_INLINE static A load_a(const Tile& tile, int first_row, int first_depth, int lane) {
    return load(tile, first_row, first_depth, lane, 1);
  }

  template <class Tile>
  QUERN_INLINE static B load_b(const Tile& tile, int first_col, int first_depth, int lane) {
    return load(tile, first_col, first_depth, lane, 2);
  }

  QUERN_INLINE static A to_a(const Sum& sum, int step, int /*lane*/) {
    const int j = 2 * step;
    return {sum.values[0][j], sum.values[1][j], sum.values[0][j + 1], sum.values[1][j + 1]};
  }

  template <class Tile>
  QUERN_INLINE static B load_b_of_sum(const Tile& tile, int first_col, int first_depth, int lane) {
    B b;
    QUERN_UNROLL
    for (int n = 0; n < 4; ++n) {
      b.values[n] = *tile.at(first_col + n / 2 * 8, first_depth + n % 2, lane / 4, lane % 4 * 2);
    }
    return b;
  }

  QUERN_INLINE static void multiply_add(Sum& sum, const A& a, const B& b) {
    QUERN_UNROLL
    for (int j = 0; j < 4; j += 2) {
      Backend::mma_m16n8k8(&sum.values[0][j], &sum.values[1][j], a.values, &b.values[j]);
    }
  }

 private:
  /// The bit `lower` of a block's number is set for those of the outer indices from 8 on.
  template <class Tile>
  QUERN_INLINE static Operand load(const Tile& tile, int outer, int deep, int lane, int lower) {
    const auto down = [&](int block) { return (block & lower) != 0 ? 8 : 0; };
    const auto in = [&](int block) { return (block & ~lower) != 0 ? 4 : 0; };
    Operand operand;
    if constexpr (sizeof(Real) == 4 && Tile::along_depth) {
      std::uint32_t blocks[4];
      Backend::template ldmatrix<false>(
          blocks, tile.at(outer, deep, down(lane / 8) + lane % 8, in(lane / 8)));
      QUERN_UNROLL
      for (int n = 0; n < 4; ++n) operand.values[n] = Kokkos::bit_cast<float>(blocks[n]);
    } else {
      QUERN_UNROLL
      for (int n = 0; n < 4; ++n) {
        operand.values[n] = *tile.at(outer + down(n), deep + in(n), lane / 4, lane % 4);
      }
    }
    return operand;
  }
};

/// A factor is a TF32 number, `high`. Unless the `Kind` is `tf32`, what that leaves is a second
/// term, `low`, and only the product of the two lows is left out.
///
/// - The matrix units truncate their sums, so here they add up one atom's depth, and no more.
/// - `low` is scaled up, to keep its bits where the factor is tiny, down to about 2^-122.
/// - `split_tf32` rounds to nearest, and a product is right to 2^-21. The sum of the cross terms is
///   NaN if a factor is not finite, and may overflow with either sign. It then gives way to the
///   product of the highs, which is what plain floats would give. For that, only zero has no high.
/// - `finite_tf32` truncates, which the matrix units do unasked, and a product is right to 2^-20.
template <class Backend, AtomKind Kind>
struct Tf32Atom : MmaSums<float> {
  static constexpr bool splits = Kind != AtomKind::tf32;
  static constexpr bool truncates = Kind == AtomKind::finite_tf32;

  using Half = WideAtom<Backend, float>;
  static constexpr int halves = splits ? 2 : 1;
  static constexpr int depth = halves * Half::depth;

  struct Operand {
    typename Half::Operand whole[halves];
  };
  using A = Operand;
  using B = Operand;

  template <class Tile>
  QUERN_INLINE static A load_a(const Tile& tile, int first_row, int first_depth, int lane) {
    return gather([&](int h) { return Half::load_a(tile, first_row, first_depth + 8 * h, lane); });
  }

  template <class Tile>
  QUERN_INLINE static B load_b(const Tile& tile, int first_col, int first_depth, int lane) {
    return gather([&](int h) { return Half::load_b(tile, first_col, first_depth + 8 * h, lane); });
  }

  QUERN_INLINE static A to_a(const Sum& sum, int step, int lane) {
    return gather([&](int h) { return Half::to_a(sum, step + h, lane); });
  }

  template <class Tile>
  QUERN_INLINE static B load_b_of_sum(const Tile& tile, int first_col, int first_depth, int lane) {
    return gather(
        [&](int h) { return Half::load_b_of_sum(tile, first_col, first_depth + 8 * h, lane); });
  }

  /// An operand is kept whole, in half the registers. The compiler splits it once for all its uses.
  QUERN_INLINE static void multiply_add(Sum& sum, const A& left, const B& right) {
    const Terms a = split(left);
    const Terms b = split(right);
    if constexpr (truncates) {
      Sum block{};  // takes the cross terms and then the highs, to save registers
      QUERN_UNROLL
      for (int h = 0; h < halves; ++h) {
        Half::multiply_add(block, a.low[h], b.high[h]);
        Half::multiply_add(block, a.high[h], b.low[h]);
      }
      for_each_value([&](int i, int j) { block.values[i][j] *= 1 / low_scale; });
      QUERN_UNROLL
      for (int h = 0; h < halves; ++h) Half::multiply_add(block, a.high[h], b.high[h]);
      for_each_value([&](int i, int j) { sum.values[i][j] += block.values[i][j]; });
    } else if constexpr (splits) {
      Sum highs{};
      Sum cross{};
      QUERN_UNROLL
      for (int h = 0; h < halves; ++h) {
        Half::multiply_add(cross, a.low[h], b.high[h]);
        Half::multiply_add(highs, a.high[h], b.high[h]);
        Half::multiply_add(cross, a.high[h], b.low[h]);
      }
      for_each_value([&](int i, int j) {
        const float correction = Backend::made_finite(cross.values[i][j]);
        sum.values[i][j] += Backend::multiply_add(correction, 1 / low_scale, highs.values[i][j]);
      });
    } else {
      Half::multiply_add(sum, a.high[0], b.high[0]);
    }
  }

 private:
  /// Truncated factors' cross terms stay below their product, and so need no guard.
  static constexpr float low_scale = truncates ? 0x1p9F : 0x1p10F;

  /// Truncation errs toward zero. On average this makes up for it, and for the product of the lows.
  static constexpr float low_nudge = truncates ? 1 + 0x1p-11F : 1;

  struct Terms {
    typename Half::Operand high[halves];
    typename Half::Operand low[halves];
  };

  template <class Load>
  QUERN_INLINE static Operand gather(const Load& load) {
    Operand operand;
    QUERN_UNROLL
    for (int h = 0; h < halves; ++h) operand.whole[h] = load(h);
    return operand;
  }

  QUERN_INLINE static Terms split(const Operand& operand) {
    Terms terms;
    QUERN_UNROLL
    for (int h = 0; h < halves; ++h) {
      const auto& whole = operand.whole[h];
      QUERN_UNROLL
      for (int n = 0; n < 4; ++n) {
        const float nudged =
            truncates ? whole.values[n] : Backend::template nudge_to_tf32<splits>(whole.values[n]);
        const auto high =
            Kokkos::bit_cast<float>(Kokkos::bit_cast<std::uint32_t>(nudged) & ~0x1fffU);
        terms.high[h].values[n] = Kind == AtomKind::split_tf32 ? high : nudged;
        terms.low[h].values[n] = (whole.values[n] - high) * (low_scale * low_nudge);
      }
    }
    return terms;
  }
};

/// A factor is `ThreeTerms`. The order of the depths is free, so a lane pairs those that it has
/// loaded as floats.
template <class Backend>
struct ThreeTermAtom : Tf32Atom<Backend, AtomKind::split_tf32> {
  using Narrow = NarrowAtom<Backend, bfloat16>;
  using Floats = typename Tf32Atom<Backend, AtomKind::split_tf32>::Operand;
  using Sum = MmaSums<float>::Sum;

  QUERN_INLINE static void multiply_add(Sum& sum, const Floats& left, const Floats& right) {
    const Terms a = split(left);
    const Terms b = split(right);
    Sum block{};
    ThreeTerms::for_each_product(
        [&](int i, int j) { Narrow::multiply_add(block, a.terms[i], b.terms[j]); });
    MmaSums<float>::for_each_value([&](int i, int j) {
      sum.values[i][j] = ThreeTerms::add<Backend>(sum.values[i][j], block.values[i][j]);
    });
  }

 private:
  struct Terms {
    typename Narrow::Operand terms[ThreeTerms::count];
  };

  QUERN_INLINE static Terms split(const Floats& floats) {
    Terms all;
    QUERN_UNROLL
    for (int block = 0; block < 4; ++block) {
      const auto pair = ThreeTerms::of<Backend>(floats.whole[0].values[block] * ThreeTerms::scale,
                                                floats.whole[1].values[block] * ThreeTerms::scale);
      QUERN_UNROLL
      for (int n = 0; n < ThreeTerms::count; ++n) all.terms[n].blocks[block] = pair.words[n];
    }
    return all;
  }
};

/// In the order of `AtomKind`.
template <class Backend, AtomKind Kind>
using FloatAtom = std::tuple_element_t<
    static_cast<int>(Kind),
    std::tuple<portable::FmaAtom<Backend, float, 4, 2, 4, 4>,
               portable::FmaAtom<Backend, float, 32, 4, 1, 4>, Tf32Atom<Backend, AtomKind::tf32>,
               Tf32Atom<Backend, AtomKind::split_tf32>, ThreeTermAtom<Backend>,
               Tf32Atom<Backend, AtomKind::finite_tf32>>>;

template <class Backend, class T, AtomKind Kind>
using Atom = std::conditional_t<
    sizeof(T) == 2, NarrowAtom<Backend, T>,
    std::conditional_t<sizeof(T) == 4, FloatAtom<Backend, Kind>, WideAtom<Backend, double>>>;

}  // namespace quern::detail::cuda
