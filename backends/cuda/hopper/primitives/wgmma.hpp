// The warpgroup's matrix instruction: 64 x `Cols` x 16, asynchronous. Each warp has 16 of the rows,
// and in it the sum and a left operand in registers lie as they do for mma.sync (PTX ISA, "Register
// Fragments" of wgmma.mma_async). So they are a `RegisterTile`.
#pragma once

#include <cstdint>

#include "backends/cuda/backend.hpp"
#include "core/tile/register_tile.hpp"

namespace quern::detail::hopper {

inline constexpr int warp_rows = 16;
inline constexpr int warpgroup_rows = 64;
inline constexpr int wgmma_depth = 16;

template <class T, int Cols>
using WarpTile = RegisterTile<cuda::Backend, T, AtomKind::tf32, warp_rows, Cols>;

template <class T, int Cols>
struct Wgmma;

// An asm statement must spell out each of the sum's registers, and so must number its other
// operands anew for each width.
// clang-format off
#define QUERN_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define QUERN_NAMES_32                                                                \
  QUERN_NAMES_16                                                                      \
      ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, " \
      "%31"
#define QUERN_NAMES_48                                                                \
  QUERN_NAMES_32                                                                      \
      ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, " \
      "%47"
#define QUERN_NAMES_64                                                                \
  QUERN_NAMES_48                                                                      \
      ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, " \
      "%63"
#define QUERN_NAMES_96                                                                \
  QUERN_NAMES_64                                                                      \
      ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, " \
      "%79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, "   \
      "%94, %95"
#define QUERN_NAMES_128                                                              \
  QUERN_NAMES_96                                                                     \
      ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, " \
      "%109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, "     \
      "%121, %122, %123, %124, %125, %126, %127"
// clang-format on

#define QUERN_FOUR(j) "+f"(sum(0, j)), "+f"(sum(0, (j) + 1)), "+f"(sum(1, j)), "+f"(sum(1, (j) + 1))
#define QUERN_SIXTEEN(j) \
  QUERN_FOUR(j), QUERN_FOUR((j) + 2), QUERN_FOUR((j) + 4), QUERN_FOUR((j) + 6)
#define QUERN_SUMS_16 QUERN_SIXTEEN(0)
#define QUERN_SUMS_32 QUERN_SIXTEEN(0), QUERN_SIXTEEN(8)
#define QUERN_SUMS_48 QUERN_SUMS_32, QUERN_SIXTEEN(16)
#define QUERN_SUMS_64 QUERN_SUMS_48, QUERN_SIXTEEN(24)
#define QUERN_SUMS_96 QUERN_SUMS_64, QUERN_SIXTEEN(32), QUERN_SIXTEEN(40)
#define QUERN_SUMS_128 QUERN_SUMS_96, QUERN_SIXTEEN(48), QUERN_SIXTEEN(56)

#define QUERN_OPENING(type, cols, depth, n, accumulates)                                          \
  "{ .reg .pred keep; setp.ne.b32 keep, %" #accumulates                                           \
  ", 0;"                                                                                          \
  "wgmma.mma_async.sync.aligned.m64n" #cols "k" #depth ".f32." type "." type " {" QUERN_NAMES_##n \
      "}, "

#define QUERN_WGMMA_OF(T, type, cols, n, p, q, r, s, t, u)                                        \
  template <>                                                                                     \
  struct Wgmma<T, cols> {                                                                         \
    template <bool TransposesA, bool TransposesB>                                                 \
    __device__ __forceinline__ static void run(WarpTile<T, cols>& sum, std::uint64_t a,           \
                                               std::uint64_t b, bool accumulates) {               \
      asm volatile(                                                                               \
          QUERN_OPENING(type, cols, 16, n, p) "%" #n ", %" #q ", keep, 1, 1, %" #r ", %" #s "; }" \
          : QUERN_SUMS_##n                                                                        \
          : "l"(a), "r"(int{accumulates}), "l"(b), "n"(int{TransposesA}), "n"(int{TransposesB})); \
    }                                                                                             \
    template <bool TransposesB>                                                                   \
    __device__ __forceinline__ static void run(WarpTile<T, cols>& sum,                            \
                                               const std::uint32_t (&a)[4], std::uint64_t b) {    \
      asm volatile(QUERN_OPENING(type, cols, 16, n, t) "{%" #n ", %" #p ", %" #q ", %" #r         \
                                                       "}, %" #s ", keep, 1, 1, %" #u "; }"       \
                   : QUERN_SUMS_##n                                                               \
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(1),                  \
                     "n"(int{TransposesB}));                                                      \
    }                                                                                             \
  }

#define QUERN_WGMMA(...)                       \
  QUERN_WGMMA_OF(float16, "f16", __VA_ARGS__); \
  QUERN_WGMMA_OF(bfloat16, "bf16", __VA_ARGS__)

QUERN_WGMMA(32, 16, 17, 18, 19, 20, 21, 22);
QUERN_WGMMA(64, 32, 33, 34, 35, 36, 37, 38);
QUERN_WGMMA(96, 48, 49, 50, 51, 52, 53, 54);
QUERN_WGMMA(128, 64, 65, 66, 67, 68, 69, 70);
QUERN_WGMMA(192, 96, 97, 98, 99, 100, 101, 102);
QUERN_WGMMA(256, 128, 129, 130, 131, 132, 133, 134);

// TF32 has half the depth in the same bytes, and cannot transpose an operand.
#define QUERN_TF32_WGMMA(cols, n, p, q)                                                     \
  template <>                                                                               \
  struct Wgmma<float, cols> {                                                               \
    template <bool TransposesA, bool TransposesB>                                           \
    __device__ __forceinline__ static void run(WarpTile<float, cols>& sum, std::uint64_t a, \
                                               std::uint64_t b, bool accumulates) {         \
      static_assert(!TransposesA && !TransposesB);                                          \
      asm volatile(QUERN_OPENING("tf32", cols, 8, n, p) "%" #n ", %" #q ", keep, 1, 1; }"   \
                   : QUERN_SUMS_##n                                                         \
                   : "l"(a), "r"(int{accumulates}), "l"(b));                                \
    }                                                                                       \
  }

QUERN_TF32_WGMMA(64, 32, 33, 34);
QUERN_TF32_WGMMA(128, 64, 65, 66);
QUERN_TF32_WGMMA(256, 128, 129, 130);

/// Keeps the compiler from moving a use of the registers across this point.
template <class Sum>
__device__ __forceinline__ void pin(Sum& sum) {
  sum.update([](float value, int /*i*/, int /*j*/) {
    asm volatile("" : "+f"(value)::"memory");
    return value;
  });
}

/// Starts the instructions of `issue()` as one batch, on the registers `sum`.
template <class Sum, class Issue>
__device__ __forceinline__ void start_batch(Sum& sum, const Issue& issue) {
  pin(sum);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  issue();
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until at most `Pending` batches are under way. Those on `sum` must be among the others.
template <int Pending, class... Sum>
__device__ __forceinline__ void await_products(Sum&... sum) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
  (pin(sum), ...);
}

/// Starts `Depth` terms of the product of two `PanelTile`s, for the rows of `a` from `first_row`
/// on.
template <int Depth, class T, int Cols, class Left, class Right>
__device__ __forceinline__ void start_product(WarpTile<T, Cols>& sum, const Left& a, int first_row,
                                              const Right& b, bool accumulates) {
  start_batch(sum, [&] {
    QUERN_UNROLL
    for (int deep = 0; deep < Depth; deep += wgmma_depth) {
      Wgmma<T, Cols>::template run<!Left::along_depth, !Right::along_depth>(
          sum, a.descriptor(first_row, deep), b.descriptor(0, deep), accumulates || deep > 0);
    }
  });
}

/// A tile rounded to `T`, as a left operand.
template <class T, int Depth>
struct RoundedTile {
  RoundedTile() = default;
  __device__ __forceinline__ explicit RoundedTile(const WarpTile<T, Depth>& tile) {
    QUERN_UNROLL
    for (int i = 0; i < Depth / wgmma_depth; ++i) steps[i] = tile.as_operand(0, i * wgmma_depth);
  }

  typename cuda::NarrowAtom<cuda::Backend, T>::A steps[Depth / wgmma_depth];
};

/// Starts to add the product of that and a `PanelTile`.
template <class T, int Cols, int Depth, class Right>
__device__ __forceinline__ void start_product(WarpTile<T, Cols>& sum,
                                              const RoundedTile<T, Depth>& a, const Right& b) {
  start_batch(sum, [&] {
    QUERN_UNROLL
    for (int deep = 0; deep < Depth; deep += wgmma_depth) {
      Wgmma<T, Cols>::template run<!Right::along_depth>(sum, a.steps[deep / wgmma_depth].blocks,
                                                        b.descriptor(0, deep));
    }
  });
}

}  // namespace quern::detail::hopper
