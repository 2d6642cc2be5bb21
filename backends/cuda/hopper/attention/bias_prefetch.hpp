// A warp's bias or mask passes through a little scratch of its own: it comes in whole cache lines,
// and that of the next keys arrives while the present ones are in the softmax.
#pragma once

#include <cstddef>

#include "backends/cuda/hopper/primitives/pipeline.hpp"
#include "backends/cuda/hopper/primitives/wgmma.hpp"

namespace quern::detail::hopper {

/// It serves one tensor of a walk over the keys `[begin, end)`, if that has aligned rows of narrow
/// elements. Others are read where they lie.
template <int Keys>
class BiasPrefetch {
  using Backend = cuda::Backend;

 public:
  /// The padding spreads the rows over the banks.
  struct Scratch {
    alignas(pack_bytes) std::byte tile[warp_rows * (2 * Keys + pack_bytes)];
  };

  __device__ __forceinline__ BiasPrefetch(Scratch& scratch, int element_bytes, int begin, int end)
      : scratch_(scratch), element_bytes_(element_bytes), begin_(begin), end_(end) {}

  template <class Scores, class Element, class With>
  __device__ __forceinline__ void combine(Scores& scores, const Matrix<const Element>& terms,
                                          int key, const With& with) const {
    if constexpr (sizeof(Element) <= 2) {
      if (sizeof(Element) == element_bytes_ && has_packed_rows<pack_width<Element>>(terms)) {
        if (key == begin_) fetch(terms, key);
        Backend::await_staging<0>();
        __syncwarp();
        const int step = terms.row_stride == 0 ? 0 : stride<Element>;
        const Element* const own = tile<Element>() + scores.col(0);
        scores.update([&](float score, int i, int j) {
          const Element* const pair = own + scores.row(i) * step + Scores::col_step(j & ~1);
          return with(score, Backend::load<2>(pair)[j % 2]);
        });
        __syncwarp();
        if (key + Keys < end_) fetch(terms, key + Keys);
        return;
      }
    }
    combine_directly(scores, terms.from(0, key), with);
  }

 private:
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

  template <class Element>
  static constexpr int stride = Keys + pack_width<Element>;

  template <class Element>
  __device__ __forceinline__ Element* tile() const {
    return reinterpret_cast<Element*>(scratch_.tile);
  }

  /// Rows that are all the same come once.
  template <class Element>
  __device__ __forceinline__ void fetch(const Matrix<const Element>& terms, int key) const {
    constexpr int width = pack_width<Element>;
    constexpr int row_lanes = Keys / width;
    const int lane = lane_afresh();
    const int row = lane / row_lanes;
    const int col = lane % row_lanes * width;
    const int rows = static_cast<int>(terms.rows) - row;
    const int count = clamp_to(end_ - key - col, width);
    const Element* const source = terms.data + row * terms.row_stride + key + col;
    Element* const target = tile<Element>() + row * stride<Element> + col;
    if (terms.row_stride == 0) {
      if (row == 0) Backend::stage(target, source, count);
    } else {
      QUERN_UNROLL
      for (int down = 0; down < warp_rows; down += warp_size / row_lanes) {
        Backend::stage(target + down * stride<Element>, source + down * terms.row_stride,
                       down < rows ? count : 0);
      }
    }
    Backend::commit_staging();
  }

  Scratch& scratch_;
  int element_bytes_;  ///< of the tensor that it serves
  int begin_;
  int end_;
};

}  // namespace quern::detail::hopper
