// A warp's 16-bit results pass through a little scratch of its own, a slice of their columns at a
// time, to leave in whole cache lines.
#pragma once

#include "backends/cuda/hopper/primitives/pipeline.hpp"
#include "backends/cuda/hopper/primitives/wgmma.hpp"
#include "core/tile/line.hpp"
#include "core/tile/sectors.hpp"

namespace quern::detail::hopper {

template <class T>
class OutputStaging {
 public:
  static constexpr int width = 64;  ///< of a slice

  /// Rounds the values into what the tile covers of `target`.
  template <int Cols>
  __device__ __forceinline__ void store(const WarpTile<T, Cols>& values, const Matrix<T>& target,
                                        int lane) {
    const RoundedTile<T, Cols> rounded(values);
    QUERN_UNROLL_BY(1)
    for (int first = 0; first < Cols; first += width) store_slice(rounded, first, target, lane);
  }

  /// The same for the slice from column `first` on.
  template <int Cols>
  __device__ __forceinline__ void store_slice(const RoundedTile<T, Cols>& values, int first,
                                              const Matrix<T>& target, int lane) {
    T* const own = &rows_[lane % warp_rows][overlap + lane / warp_rows * pack];
    __syncwarp();
    QUERN_UNROLL
    for (int slice = 0; slice < Cols; slice += width) {
      if (slice != first) continue;
      QUERN_UNROLL
      for (int col = -min(overlap, slice); col < min(width, Cols - slice); col += wgmma_depth) {
        const auto& blocks = values.steps[(slice + col) / wgmma_depth].blocks;
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         shared_address(own + col)),
                     "r"(blocks[0]), "r"(blocks[1]), "r"(blocks[2]), "r"(blocks[3])
                     : "memory");
      }
    }
    __syncwarp();
    const Slice slice{first, clamp_to(target.rows, warp_rows), clamp_to(target.cols, Cols),
                      first + width >= Cols};
    if (slice.cols % pack == 0 && has_packed_rows<pack>(target)) [[likely]] {
      return drain_packs(target, slice, lane);
    }
    drain_elements(target, slice, lane);
  }

 private:
  using Backend = cuda::Backend;
  static constexpr int pack = pack_width<T>;
  /// Each row of a slice begins and ends a little early, on the boundaries of its sectors.
  static constexpr int overlap = sector_bytes / sizeof(T);

  struct Slice {
    __device__ __forceinline__ bool has(int col) const {
      return static_cast<unsigned>(first + col) < static_cast<unsigned>(cols);
    }

    int first;
    int rows;
    int cols;  ///< of the whole tile
    bool is_last;
  };

  __device__ __forceinline__ void drain_packs(const Matrix<T>& target, const Slice& slice,
                                              int lane) {
    constexpr int row_lanes = width / pack;
    constexpr int at_once = warp_size / row_lanes;
    const int row = lane / row_lanes;
    T* line = target.data + row * target.row_stride + slice.first;
    const int col = lane % row_lanes * pack - place_in_sector(line);
    const auto move = [&](int place) {
      Pack<T, pack> packs[warp_rows / at_once];
      QUERN_UNROLL
      for (int n = 0; n < warp_rows / at_once; ++n)
        packs[n] = Backend::load<pack>(&rows_[row + n * at_once][overlap + place]);
      QUERN_UNROLL
      for (int n = 0; n < warp_rows / at_once; ++n) {
        if (row + n * at_once < slice.rows && slice.has(place))
          Backend::store(line + n * at_once * target.row_stride + place, packs[n]);
      }
    };
    move(col);
    if (slice.is_last && col < 0) move(col + width);
  }

  __device__ __forceinline__ void drain_elements(const Matrix<T>& target, const Slice& slice,
                                                 int lane) {
    T* line = target.data + slice.first * target.col_stride;
    QUERN_UNROLL_BY(4)
    for (int row = 0; row < slice.rows; ++row, line = Backend::step(line, target.row_stride)) {
      const int col = lane - (target.col_stride == 1 ? place_in_sector(line) : 0);
      const T* const own = &rows_[row][overlap + col];
      T* place = line + col * target.col_stride;
      QUERN_UNROLL
      for (int turn = 0; turn <= width; turn += warp_size) {
        const bool is_due = turn < width || (slice.is_last && col < 0);
        if (is_due && slice.has(col + turn)) *place = own[turn];
        place = Backend::step(place, warp_size * target.col_stride);
      }
    }
  }

  /// Padded to spread over the banks.
  alignas(pack_bytes) T rows_[warp_rows][overlap + width + pack];
};

}  // namespace quern::detail::hopper
