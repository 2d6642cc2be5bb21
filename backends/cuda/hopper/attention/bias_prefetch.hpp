// A warp's bias or mask passes through a little scratch of its own: it comes in whole cache lines,
// and that of the next keys arrives while the present ones are in the softmax.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cuda/hopper/primitives/pipeline.hpp"
#include "backends/cuda/hopper/primitives/wgmma.hpp"
#include "core/ops/attention/query_blocks.hpp"

namespace quern::detail::hopper {

/// The one tensor that can be prefetched, if any: its elements are narrow, and its rows aligned.
struct PrefetchedTerms {
  explicit PrefetchedTerms(const AttentionProblem& problem) {
    const bool is_bias = problem.bias && size_of(problem.bias_type) == 2;
    const Heads<const void>& tensor = is_bias ? problem.bias : problem.mask;
    const int size = is_bias ? 2 : 1;
    const Index strides = tensor.first.row_stride | tensor.head_stride | tensor.batch_stride;
    const auto bits = reinterpret_cast<std::uintptr_t>(tensor.first.data) | strides * size;
    if (!tensor || tensor.first.col_stride != 1 || bits % pack_bytes != 0) return;
    element_bytes = size;
    bytes = {.first = {tensor.first.data, 0, 0, tensor.first.row_stride * size, size},
             .batch_stride = tensor.batch_stride * size,
             .head_stride = tensor.head_stride * size};
  }

  /// Whether it is the problem's only general option, and aligned in every sequence.
  bool is_enough_for(const AttentionProblem& problem) const {
    return element_bytes != 0 && !(problem.bias && problem.mask) && problem.softcap == 0 &&
           !is_extreme_scale(problem.scale) && !problem.dropout.is_on() && !problem.kv_offsets;
  }

  int element_bytes = 0;
  Heads<const void> bytes = {};  ///< with its strides in those
};

template <int Keys>
struct BiasScratch {
  /// The padding spreads the rows over the banks.
  static constexpr int pitch = 2 * Keys + pack_bytes;

  alignas(pack_bytes) std::byte rows[warp_rows][pitch];
  const std::byte* source;  ///< of the first row
  int source_rows;
  int element_bytes;  ///< of the tensor that it serves here, or 0
};

/// It serves a walk over the keys `[begin, end)`. Unless it `IsEnough`, other tensors are read
/// where they lie.
template <int Keys, bool IsEnough>
class BiasPrefetch {
  using Backend = cuda::Backend;
  static constexpr int pitch = BiasScratch<Keys>::pitch;

 public:
  __device__ __forceinline__ BiasPrefetch(BiasScratch<Keys>& scratch, const PrefetchedTerms& terms,
                                          const QueryBlock<int>& block, int first_query, int begin,
                                          int end)
      : scratch_(scratch), terms_(terms), end_(end) {
    const auto rows =
        block.rows_in<const std::byte>(terms.bytes, first_query).from(0, block.key_row);
    const bool is_aligned = IsEnough || misalignment<pack_bytes>(rows.data) == 0;
    __syncwarp();
    if (lane_afresh() == 0) {
      scratch.source = rows.data;
      scratch.source_rows = static_cast<int>(rows.rows);
      scratch.element_bytes = is_aligned ? terms.element_bytes : 0;
    }
    __syncwarp();
    if (!is_aligned || rows.rows <= 0 || begin >= end) return;
    if (terms.element_bytes == 2) fetch<2>(begin);
    if (terms.element_bytes == 1) fetch<1>(begin);
  }

  /// `terms()` gives those of the warp's queries, which there are.
  template <class Element, class Scores, class Terms, class With>
  __device__ __forceinline__ void combine(Scores& scores, const Terms& terms, int key,
                                          const With& with) const {
    if constexpr (sizeof(Element) <= 2) {
      if (IsEnough || sizeof(Element) == scratch_.element_bytes) {
        Backend::await_staging<0>();
        __syncwarp();
        combine_staged<Element>(scores, with);
        __syncwarp();
        if (key + Keys < end_) fetch<sizeof(Element)>(key + Keys);
        return;
      }
    }
    if constexpr (!IsEnough) combine_directly(scores, terms().from(0, key), with);
  }

 private:
  __device__ __forceinline__ bool is_by_key() const { return terms_.bytes.first.row_stride == 0; }

  template <class Element, class Scores, class With>
  __device__ __forceinline__ void combine_staged(Scores& scores, const With& with) const {
    const int lane = lane_afresh();
    if constexpr (sizeof(Element) == 2) {
      const std::byte* const line =
          scratch_.rows[is_by_key() ? 0 : lane % warp_rows] + lane / warp_rows * pack_bytes;
      QUERN_UNROLL
      for (int j = 0; j < Scores::lane_cols; j += 4) {
        Pack<Element, 8> terms;
        Backend::ldmatrix<false>(terms.words, line + Scores::col_step(j) * sizeof(Element));
        QUERN_UNROLL
        for (int n = 0; n < 8; ++n) {
          float& score = scores(n / 2 % 2, j + n / 4 * 2 + n % 2);
          score = with(score, terms[n]);
        }
      }
    } else {
      const auto* const own = reinterpret_cast<const std::uint16_t*>(scratch_.rows) + lane % 4;
      const auto combine_with = [&](const auto& row_of) {
        QUERN_UNROLL
        for (int n = 0; n < 2 * Scores::lane_cols; ++n) {
          const int j = n / 2;
          const unsigned pair = own[(row_of(n % 2) * pitch + Scores::col_step(j & ~1)) / 2];
          const bool is_visible = (pair & 0xffU << j % 2 * 8) != 0;
          scores(n % 2, j) = with(scores(n % 2, j), Flag{is_visible});
        }
      };
      if (is_by_key()) return combine_with([](int /*i*/) { return 0; });
      combine_with([&](int i) { return Scores::row_of(lane, i); });
    }
  }

  /// Half of the columns at a time, as there are registers for no more loads. The halves change
  /// places, so that the code is there once.
  template <class Scores, class Terms, class With>
  __device__ __forceinline__ static void combine_directly(Scores& scores, const Terms& terms,
                                                          const With& with) {
    using Half = WarpTile<float, Keys / 2>;
    QUERN_UNROLL_BY(1)
    for (int first = 0; first < Keys; first += Half::cols) {
      Half half(lane_afresh());
      half.update([&](float /*zero*/, int i, int j) { return scores(i, j); });
      if (first < terms.cols) half.combine(terms.from(0, first), with);
      scores.update([&](float /*score*/, int i, int j) {
        return j < Half::lane_cols ? scores(i, j + Half::lane_cols) : half(i, j - Half::lane_cols);
      });
    }
  }

  /// Rows that are all the same come once.
  template <int Size>
  __device__ __forceinline__ void fetch(int key) const {
    constexpr int row_lanes = Keys * Size / pack_bytes;
    constexpr int at_once = warp_size / row_lanes;
    const int lane = lane_afresh();
    const int row = lane / row_lanes;
    const int place = lane % row_lanes * pack_bytes;
    const int count = clamp_to((end_ - key) * Size - place, pack_bytes);
    const std::byte* source = scratch_.source + (key * Size + place);
    std::byte* const target = scratch_.rows[row] + place;
    if (is_by_key()) {
      if (row == 0) Backend::stage(target, source, count);
    } else {
      const Index stride = terms_.bytes.first.row_stride;
      const int rows = scratch_.source_rows - row;
      source += row * stride;
      QUERN_UNROLL
      for (int down = 0; down < warp_rows; down += at_once, source += at_once * stride)
        Backend::stage(target + down * pitch, source, down < rows ? count : 0);
    }
    Backend::commit_staging();
  }

  BiasScratch<Keys>& scratch_;
  const PrefetchedTerms& terms_;
  int end_;
};

}  // namespace quern::detail::hopper
