// Scratch's atomics. All else that moves is as portable code has it for a GPU.
#pragma once

#include <Kokkos_Core.hpp>

#include "backends/portable/memory.hpp"

namespace quern::detail::hip {

struct Transfers : portable::WideTransfers {
  __device__ __forceinline__ static int fetch_add(int* word, int term) {
    return atomicAdd(word, term);
  }

  __device__ __forceinline__ static unsigned fetch_xor(unsigned* word, unsigned bits) {
    return atomicXor(word, bits);
  }
};

}  // namespace quern::detail::hip
