// `c (+)= a b` for bfloat16 in pairs, with sums in float: on AMX, or by AVX-512's dot products.
// Operands with a tiny number take multiply-adds instead, which keep subnormals.
#pragma once

#include <cstring>

#include "backends/openmp/simd/matmul/upcoming.hpp"
#include "backends/openmp/simd/pairs/operands.hpp"
#include "backends/openmp/simd/targets.hpp"

#if HWY_TARGET == HWY_AVX3
#include "backends/openmp/simd/pairs/amx.hpp"
#endif

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// This target's.
inline PairUnit pair_unit() { return HWY_TARGET == HWY_AVX3 ? best_pair_unit() : PairUnit::none; }

template <PairUnit Unit>
HWY_INLINE Vec<float> add_pair_products(Vec<float> sums, Vec<Pair> a, Vec<Pair> b) {
  if constexpr (Unit == PairUnit::dots) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    return sums;
  } else {
    const auto first = [](Vec<Pair> pair) {
      return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(pair));
    };
    const auto second = [](Vec<Pair> pair) {
      return hn::BitCast(Tag<float>(), hn::And(pair, splat<Pair>(0xffff0000)));
    };
    return hn::MulAdd(second(a), second(b), hn::MulAdd(first(a), first(b), sums));
  }
}

template <PairUnit Unit, int Rows, int Strips>
HWY_INLINE void multiply_pair_vectors(Dense<const Half> a, Dense<const Pair> b, Index depth,
                                      Dense<float> c, bool adds) {
  Vec<float> sums[Rows][Strips];
  HWY_UNROLL(8)
  for (int i = 0; i < Rows; ++i) {
    HWY_UNROLL(2)
    for (int j = 0; j < Strips; ++j) {
      sums[i][j] = zeros<float>();
      prefetch(c[i], j * HWY_MAX_BYTES);
    }
  }
  for (Index k = 0; k < depth; k += 2) {
    Vec<Pair> row[Strips];
    HWY_UNROLL(2)
    for (int j = 0; j < Strips; ++j) row[j] = load(b[j] + k * (lanes<Pair> / 2));
    HWY_UNROLL(8)
    for (int i = 0; i < Rows; ++i) {
      Pair pair = 0;
      std::memcpy(&pair, a[i] + k, sizeof pair);
      HWY_UNROLL(2)
      for (int j = 0; j < Strips; ++j) {
        sums[i][j] = add_pair_products<Unit>(sums[i][j], splat(pair), row[j]);
      }
    }
  }
  HWY_UNROLL(8)
  for (int i = 0; i < Rows; ++i) {
    HWY_UNROLL(2)
    for (int j = 0; j < Strips; ++j) {
      float* const place = c[i] + j * lanes<float>;
      store(adds ? sums[i][j] + load(place) : sums[i][j], place);
    }
  }
}

/// While one lives, its thread may multiply pairs.
class PairMultiplier {
 public:
#if HWY_TARGET == HWY_AVX3
  PairMultiplier() {
    if (unit_ == PairUnit::amx) amx::configure();
  }
  ~PairMultiplier() {
    if (unit_ == PairUnit::amx) amx::release();
  }
  PairMultiplier(const PairMultiplier&) = delete;
  PairMultiplier& operator=(const PairMultiplier&) = delete;
#endif

  /// `c` has whole tiles, as `a` has. Unless it `adds`, `c` is not read. `next` is fetched
  /// meanwhile.
  void operator()(const PairRows& a, const PairStrips& b, Dense<float> c, bool adds,
                  const Source& next = {}) const {
    [[maybe_unused]] const PairUnit unit = a.has_tiny || b.has_tiny ? PairUnit::none : unit_;
#if HWY_TARGET == HWY_AVX3
    if (unit == PairUnit::amx) return in_tiles<PairUnit::amx, 32>(a, b, c, adds, next);
    if (unit == PairUnit::dots) return in_tiles<PairUnit::dots, 8>(a, b, c, adds, next);
#endif
    in_tiles<PairUnit::none, 4>(a, b, c, adds, next);
  }

 private:
  /// Each has so many `Rows`, and two strips while there are two.
  template <PairUnit Unit, int Rows>
  HWY_NOINLINE HWY_FLATTEN static void in_tiles(const PairRows& a, const PairStrips& b,
                                                Dense<float> c, bool adds, const Source& next) {
    const Index strips = divide_up(b.cols, lanes<Pair>);
    const Index steps = Unit == PairUnit::amx ? divide_up(a.depth, pair_tile_depth) : 1;
    Upcoming upcoming(next, max(divide_up(a.rows, Rows) * divide_up(strips, 2) * steps, 1));
    const auto tile = [&]<int Strips>(Index row, Index strip) {
      const Dense<const Half> left = a.lines.from(row);
      const Dense<const Pair> right = b.strips.from(strip);
      const Dense<float> sums = c.from(row, strip * lanes<float>);
#if HWY_TARGET == HWY_AVX3
      if constexpr (Unit == PairUnit::amx) {
        return a.rows - row > pair_tile_rows
                   ? amx::multiply<2, Strips>(left, right, a.depth, sums, adds, upcoming)
                   : amx::multiply<1, Strips>(left, right, a.depth, sums, adds, upcoming);
      }
#endif
      if constexpr (Unit != PairUnit::amx) {
        upcoming.fetch();
        multiply_pair_vectors<Unit, Rows, Strips>(left, right, a.depth, sums, adds);
      }
    };
    for (Index row = 0; row < a.rows; row += Rows) {
      for (Index strip = 0; strip + 1 < strips; strip += 2) tile.template operator()<2>(row, strip);
      if (strips % 2 == 1) tile.template operator()<1>(row, strips - 1);
    }
  }

  PairUnit unit_ = pair_unit();
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
