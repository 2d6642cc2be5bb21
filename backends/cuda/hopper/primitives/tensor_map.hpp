// A stack of matrices as the copy engine (TMA) knows it. It rounds floats to TF32 as it copies.
#pragma once

#include <cuda.h>

#include "backends/cuda/hopper/primitives/pipeline.hpp"
#include "core/runtime/repack.hpp"

namespace quern::detail::hopper {

/// The row that the copy engine swizzles, and its 16-bit elements. In scratch, a float counts as
/// two.
inline constexpr int panel_bytes = 128;
inline constexpr int panel_cols = panel_bytes / 2;

/// Where a box begins, in the order of the copy engine.
struct Corner {
  int col;
  int row;
  int batch[2];
};

class TensorMap {
 public:
  /// For boxes of `box_rows` x `panel_bytes`. `stack` has packed rows and at most two batch axes.
  /// Its device must be current.
  TensorMap(const Stack& stack, int box_rows);

  __device__ __forceinline__ void prefetch() const {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map_) : "memory");
  }

  /// Starts to copy a box, with zeros where the matrix ends, and counts its bytes at `barrier`.
  /// That may happen in both teams of a cluster of two.
  __device__ __forceinline__ void copy(void* target, const Corner& corner, Barrier& barrier,
                                       bool to_both) const {
#define QUERN_COPY(kind, more)                                                                    \
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes" kind \
               " [%0], [%1, {%2, %3, %4, %5}], [%6]" more ";" ::"r"(shared_address(target)),      \
               "l"(&map_), "r"(corner.col), "r"(corner.row), "r"(corner.batch[0] * steps_[0]),    \
               "r"(corner.batch[1] * steps_[1]), "r"(barrier.address())                           \
               : "memory")
    if (to_both) {
      QUERN_COPY(".multicast::cluster", ", 3");
    } else {
      QUERN_COPY("", "");
    }
#undef QUERN_COPY
  }

 private:
  CUtensorMap map_{};
  int steps_[2] = {};  ///< 0 for a batch axis on which the stack is broadcast, and else 1
};

}  // namespace quern::detail::hopper
