// One float operand of wgmma in scratch, as a ring of stages that each hold its `ThreeTerms`.
//
// A warpgroup fills it through its registers. A thread has one position along the operand's finer
// stride and 32 along the coarser, so a warp loads adjacent elements, whatever the leading
// dimension. It then has whole packs along the coarser index, so that is the finer one in scratch.
#pragma once

#include "backends/cuda/backend.hpp"
#include "backends/cuda/hopper/primitives/panel_tile.hpp"
#include "backends/cuda/three_terms.hpp"

namespace quern::detail::hopper {

using cuda::ThreeTerms;

template <int Outer, int Depth, int Stages, Contiguous InMemory>
class TermRing {
  static constexpr bool loads_along_depth = InMemory == Contiguous::depth;
  static constexpr int fine_extent = loads_along_depth ? Depth : Outer;
  static constexpr int run = Outer * Depth / warpgroup_size;
  static constexpr int pack = pack_width<bfloat16>;
  using Panels = PanelTile<Outer, Stages * ThreeTerms::count * Depth,
                           loads_along_depth ? Contiguous::outer : Contiguous::depth>;

 public:
  static constexpr bool along_depth = Panels::along_depth;

  /// What a thread has of one stage.
  using Share = float[run];

  // Where a thread's share begins in a stage.

  __device__ __forceinline__ static int outer_of(int thread) {
    return loads_along_depth ? coarse_of(thread) : fine_of(thread);
  }
  __device__ __forceinline__ static int depth_of(int thread) {
    return loads_along_depth ? fine_of(thread) : coarse_of(thread);
  }

  /// Starts to load from `first` on, where `operand` has so many `rows` and so much `depth` left,
  /// and then zeros.
  __device__ __forceinline__ static void load(Share& share, const Matrix<const void>& operand,
                                              const float* first, int rows, int depth) {
    const Index stride = loads_along_depth ? operand.row_stride : operand.col_stride;
    const auto load_some = [&](int count) {
      QUERN_UNROLL
      for (int i = 0; i < run; ++i) {
        share[i] = i < count ? *first : 0;
        first += stride;
        // Or the compiler would keep all the addresses, for which it has no registers.
        asm volatile("" : "+l"(first));
        __builtin_assume(__isGlobal(first));
      }
    };
    const int count = min(rows, depth) <= 0 ? 0 : loads_along_depth ? rows : depth;
    if (__all_sync(~0U, count >= run) != 0) return load_some(run);
    load_some(count);
  }

  /// Waits for `loaded`, whose registers are then free for the next loads.
  __device__ __forceinline__ static void scale(Share& scaled, const Share& loaded) {
    QUERN_UNROLL
    for (int i = 0; i < run; ++i) {
      scaled[i] = loaded[i] * ThreeTerms::scale;
      asm volatile("" : "+f"(scaled[i]));
    }
  }

  __device__ __forceinline__ void put(const Share& scaled, int stage, int thread) {
    QUERN_UNROLL
    for (int first = 0; first < run; first += pack) put_pack(scaled, first, stage, thread);
  }

  __device__ __forceinline__ std::uint64_t descriptor(int stage, int term, int outer,
                                                      int deep) const {
    return panels_.descriptor(outer, start_of(stage, term)) + Panels::advance_of_descriptor(deep);
  }

 private:
  __device__ __forceinline__ void put_pack(const Share& share, int first, int stage, int thread) {
    Pack<std::uint32_t, pack / 2> packs[ThreeTerms::count];
    QUERN_UNROLL
    for (int i = 0; i < pack; i += 2) {
      const auto terms = ThreeTerms::of<cuda::Backend>(share[first + i], share[first + i + 1]);
      QUERN_UNROLL
      for (int n = 0; n < ThreeTerms::count; ++n) packs[n].words[i / 2] = terms.words[n];
    }
    QUERN_UNROLL
    for (int n = 0; n < ThreeTerms::count; ++n) {
      const int deep = start_of(stage, n);
      const int row = fine_of(thread) + (along_depth ? 0 : deep);
      panels_.put(row, coarse_of(thread) + (along_depth ? deep : 0), first / pack, packs[n]);
    }
  }

  __device__ __forceinline__ static int fine_of(unsigned thread) { return thread % fine_extent; }
  __device__ __forceinline__ static int coarse_of(unsigned thread) {
    return thread / fine_extent * run;
  }
  __device__ __forceinline__ static int start_of(int stage, int term) {
    return (stage * ThreeTerms::count + term) * Depth;
  }

  Panels panels_;
};

}  // namespace quern::detail::hopper
