// Intel's Advanced Matrix Extensions: eight tile registers, here of 16 rows of 64 bytes each. The
// instructions are spelled out, so that no compiler needs a flag for them.
#pragma once

#include <cstdint>

#include "backends/openmp/simd/matmul/upcoming.hpp"
#include "backends/openmp/simd/pairs/operands.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET::amx {

/// Gives this thread's tiles their shape.
inline void configure() {
  struct alignas(64) Shapes {
    std::uint8_t palette[16];
    std::uint16_t row_bytes[16];
    std::uint8_t rows[16];
  };
  static constexpr Shapes shapes{
      {1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
  asm volatile("ldtilecfg %0" ::"m"(shapes));
}

/// Spares the system from saving them.
inline void release() { asm volatile("tilerelease"); }

template <int Tile>
HWY_INLINE void clear() {
  asm volatile("tilezero %%tmm%c0" ::"i"(Tile));
}

template <int Tile, class T>
HWY_INLINE void load(Dense<T> from) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from.data), "r"(from.pitch * sizeof(T)),
               "i"(Tile)
               : "memory");
}

/// The same for data that should not evict other from the first cache.
template <int Tile, class T>
HWY_INLINE void stream(Dense<T> from) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" ::"r"(from.data), "r"(from.pitch * sizeof(T)),
               "i"(Tile)
               : "memory");
}

template <int Tile>
HWY_INLINE void store(Dense<float> to) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to.data), "r"(to.pitch * sizeof(float)),
               "i"(Tile)
               : "memory");
}

template <int Sum, int A, int B>
HWY_INLINE void add_product() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Sum), "i"(A), "i"(B));
}

/// `c (+)= a b` in up to 2 by 2 tiles of sums, the tiles 0 to 3. `a` takes 4 and 5, and `b` the
/// rest.
template <int Rows, int Strips>
HWY_INLINE void multiply(Dense<const Half> a, Dense<const Pair> b, Index depth, Dense<float> c,
                         bool adds, Upcoming& upcoming) {
  constexpr Index edge = pair_tile_rows;
  const auto for_each_sum = [&](const auto& visit) {
    visit.template operator()<0, 0>();
    if constexpr (Strips == 2) visit.template operator()<0, 1>();
    if constexpr (Rows == 2) visit.template operator()<1, 0>();
    if constexpr (Rows == 2 && Strips == 2) visit.template operator()<1, 1>();
  };
  for_each_sum([&]<int I, int J>() {
    adds ? stream<2 * I + J>(c.from(I * edge, J * edge)) : clear<2 * I + J>();
  });
  for (Index k = 0; k < depth; k += pair_tile_depth) {
    for_each_sum([&]<int I, int J>() {
      if constexpr (J == 0) load<4 + I>(a.from(I * edge, k));
      if constexpr (I == 0) stream<6 + J>(Dense<const Pair>{b[J] + k / 2 * edge, edge});
      add_product<2 * I + J, 4 + I, 6 + J>();
    });
    upcoming.fetch();
  }
  for_each_sum([&]<int I, int J>() { store<2 * I + J>(c.from(I * edge, J * edge)); });
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET::amx
HWY_AFTER_NAMESPACE();
