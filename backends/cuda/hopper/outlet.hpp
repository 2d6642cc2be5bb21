// A warp's results pass through a little scratch of its own, to leave in whole cache lines.
#pragma once

#include "backends/cuda/hopper/pipeline.hpp"
#include "backends/cuda/hopper/wgmma.hpp"
#include "core/kernels/line.hpp"

namespace quern::detail::hopper {

template <class T>
class Outlet {
 public:
  static constexpr int cols = 64;

  /// Rounds the values into what the tile covers of `target`.
  template <int Cols>
  __device__ __forceinline__ void store(const WarpTile<T, Cols>& values, const Matrix<T>& target,
                                        int lane) {
    const RoundedTile<T, Cols> rounded(values);
    QUERN_UNROLL
    for (int first = 0; first < Cols; first += cols) {
      __syncwarp();
      QUERN_UNROLL
      for (int col = 0; col < min(cols, Cols - first); col += wgmma_depth) {
        const auto& blocks = rounded.steps[(first + col) / wgmma_depth].blocks;
        asm volatile(
            "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                shared_address(tile_.at({0, col}, {lane % warp_rows, lane / warp_rows * width}))),
            "r"(blocks[0]), "r"(blocks[1]), "r"(blocks[2]), "r"(blocks[3])
            : "memory");
      }
      __syncwarp();
      drain(target.from(0, first), lane);
    }
  }

 private:
  using Backend = cuda::Backend;
  using Tile = Backend::Tile<T, warp_rows, cols>;
  static constexpr int width = pack_width<T>;
  static constexpr int row_lanes = cols / width;
  static constexpr int rows_at_once = warp_size / row_lanes;

  __device__ __forceinline__ void drain(const Matrix<T>& target, int lane) {
    const int col = lane % row_lanes * width;
    const int rows = col < target.cols ? clamp_to(target.rows, warp_rows) : 0;
    if (target.cols % width == 0 && has_packed_rows<width>(target)) {
      QUERN_UNROLL
      for (int first = 0; first < warp_rows; first += rows_at_once) {
        const int row = first + lane / row_lanes;
        const auto pack = Backend::load<width>(tile_.at({first, 0}, {lane / row_lanes, col}));
        if (row < rows) Backend::store(target.data + row * target.row_stride + col, pack);
      }
    } else {
      const int present = clamp_to(target.cols, cols);
      QUERN_UNROLL_BY(4)
      for (int i = lane; i < clamp_to(target.rows, warp_rows) * cols; i += warp_size) {
        if (i % cols < present)
          *target.from(i / cols, i % cols).data = *tile_.at({}, {i / cols, i % cols});
      }
    }
  }

  Tile tile_;
};

}  // namespace quern::detail::hopper
