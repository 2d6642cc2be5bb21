// A warp's results pass through a little scratch of its own, to leave in whole cache lines. The
// copy engine takes wide rows from there while the warp goes on.
#pragma once

#include "backends/cuda/hopper/primitives/pipeline.hpp"
#include "backends/cuda/hopper/primitives/wgmma.hpp"
#include "core/tile/line.hpp"

namespace quern::detail::hopper {

/// It holds `Width` columns at a time.
template <class T, int Width>
class OutputStaging {
 public:
  /// Rounds the values into what the tile covers of `target`.
  template <int Cols>
  __device__ __forceinline__ void store(const WarpTile<T, Cols>& values, const Matrix<T>& target,
                                        int lane) {
    QUERN_UNROLL
    for (int first = 0; first < Cols; first += Width) {
      await();
      put(values, first, 0, lane);
      drain(target.from(0, first), lane);
    }
  }

  // The steps of that.

  /// Waits until all has left, as a warp must before it ends.
  __device__ __forceinline__ static void await() {
    if constexpr (is_wide) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    __syncwarp();
  }

  /// The values' columns from `first` on go to this one's from `place` on.
  template <int Cols>
  __device__ __forceinline__ void put(const WarpTile<T, Cols>& values, int first, int place,
                                      int lane) {
    T* const own = &rows_[lane % warp_rows][place + lane / warp_rows * pack];
    QUERN_UNROLL
    for (int col = 0; col < min(Width, Cols - first); col += wgmma_depth) {
      const auto [blocks] = values.as_operand(0, first + col);
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                       shared_address(own + col)),
                   "r"(blocks[0]), "r"(blocks[1]), "r"(blocks[2]), "r"(blocks[3])
                   : "memory");
    }
  }

  __device__ __forceinline__ void drain(const Matrix<T>& target, int lane) {
    if constexpr (is_wide) fence_async_proxy();
    __syncwarp();
    const int rows = clamp_to(target.rows, warp_rows);
    const int cols = clamp_to(target.cols, Width);
    if (cols % pack != 0 || !has_packed_rows<pack>(target)) {
      QUERN_UNROLL_BY(4)
      for (int i = lane; i < rows * Width; i += warp_size) {
        if (i % Width < cols) *target.from(i / Width, i % Width).data = rows_[i / Width][i % Width];
      }
    } else if constexpr (is_wide) {
      if (lane >= rows || cols == 0) return;
      asm volatile(
          "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
          "cp.async.bulk.commit_group;" ::"l"(target.data + lane * target.row_stride),
          "r"(shared_address(rows_[lane])), "r"(cols * int{sizeof(T)})
          : "memory");
    } else {
      constexpr int row_lanes = Width / pack;
      const int col = lane % row_lanes * pack;
      QUERN_UNROLL
      for (int first = 0; first < warp_rows; first += warp_size / row_lanes) {
        const int row = first + lane / row_lanes;
        const auto elements = Backend::load<pack>(&rows_[row][col]);
        if (row < rows && col < cols)
          Backend::store(target.data + row * target.row_stride + col, elements);
      }
    }
  }

 private:
  using Backend = cuda::Backend;
  static constexpr int pack = pack_width<T>;
  /// The copy engine takes longer than the lanes do, which only a long tile hides.
  static constexpr bool is_wide = Width > 128;

  alignas(pack_bytes) T rows_[warp_rows][Width + pack];  ///< padded to spread over the banks
};

}  // namespace quern::detail::hopper
