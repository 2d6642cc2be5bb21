// Some queries or keys in scratch, as Hopper's backward pass reads them.
#pragma once

#include <type_traits>

#include "backends/cuda/hopper/attention/plan.hpp"
#include "backends/cuda/hopper/primitives/panel_tile.hpp"
#include "backends/cuda/hopper/primitives/wgmma.hpp"
#include "core/ops/attention/backward/pairs.hpp"

namespace quern::detail::hopper {

/// The statistics of some queries, each kind side by side.
template <int Queries>
struct StatisticsTable {
  /// A warp reads the first `count`. The other queries get weights of zero.
  __device__ __forceinline__ void fill(const QueryStatistics<float>* source, int count, int largest,
                                       int lane) {
    bool is_huge = false;
    QUERN_UNROLL
    for (int first = 0; first < Queries; first += warp_size) {
      const int n = first + lane;
      const auto query = n < count ? source[n] : QueryStatistics<float>{};
      maxima[n] = query.max;
      normalisers[n] = query.normaliser;
      deltas[n] = query.delta;
      offsets[n] = __log2f(query.normaliser) - query.max * scale_log2_of(1.0F);
      is_huge |= fabsf(query.max) > static_cast<float>(largest);
    }
    is_huge = cuda::Backend::any(is_huge);
    if (lane == 0) has_huge_scores = is_huge;
  }

  __device__ __forceinline__ QueryStatistics<float> operator[](int n) const {
    return {maxima[n], normalisers[n], deltas[n]};
  }

  alignas(8) float maxima[Queries];
  alignas(8) float normalisers[Queries];
  alignas(8) float deltas[Queries];
  alignas(8) float offsets[Queries];  ///< a weight is `exp2(score * log2(e) + offset)`
  bool has_huge_scores;               ///< for which those are too rough
};

/// A side's vectors and values, for the copy engine.
struct SideMaps {
  SideMaps(const AttentionBackwardProblem& problem, Side side, int tokens)
      : vectors(operand_of(problem, side, SideTensors::vectors), tokens),
        values(operand_of(problem, side, SideTensors::values), tokens) {}

  __device__ __forceinline__ void prefetch() const {
    vectors.prefetch();
    values.prefetch();
  }

  TensorMap vectors;
  TensorMap values;
};

template <int Tokens, int Dim, Side Of>
struct TokenStage {
  struct Nothing {};

  /// A warp brings so many `tokens` from `corner` on, and zeros for the rest: what follows them in
  /// memory may be NaN, which a weight of zero would not remove. `landed` is the warp's own.
  __device__ __forceinline__ void fill(const AttentionBackwardProblem& problem,
                                       const SideMaps& maps, const QueryStatistics<float>* all,
                                       const Corner& corner, int tokens, Barrier& landed,
                                       unsigned lap) {
    const int lane = lane_afresh();
    if (lane == 0) {
      landed.arrive_and_expect(sizeof vectors + sizeof values);
      vectors.fill(maps.vectors, corner, landed);
      values.fill(maps.values, corner, landed);
    }
    if constexpr (Of == query_side) {
      statistics.fill(all + problem.number_of(corner.batch[1], corner.batch[0], corner.row), tokens,
                      problem.largest_trusted_lse(), lane);
    }
    landed.wait(lap);
    if (tokens < Tokens) {
      vectors.clear_from(tokens, lane);
      values.clear_from(tokens, lane);
    }
    __syncwarp();
  }

  PanelTile<Tokens, Dim, Contiguous::depth> vectors;
  PanelTile<Tokens, Dim, Contiguous::depth> values;
  std::conditional_t<Of == query_side, StatisticsTable<Tokens>, Nothing> statistics;
};

}  // namespace quern::detail::hopper
