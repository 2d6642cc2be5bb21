// Whole packs, and scratch's atomics. All else that moves is as portable code has it for a GPU.
#pragma once

#include <type_traits>

#include <Kokkos_Core.hpp>

#include "backends/portable/memory.hpp"

namespace quern::detail::hip {

struct Transfers : portable::WideTransfers {
  /// Clang takes a struct's load apart, and may then merge it with another branch's narrow ones.
  template <int Width, class T>
  __device__ __forceinline__ static Pack<T, Width> load(const T* source) {
    if constexpr (std::is_floating_point_v<T> && Width == pack_width<T>) {
      using Vector [[clang::ext_vector_type(Width)]] = T;
      const Vector vector = *reinterpret_cast<const Vector*>(source);
      return Pack<T, Width>::generate([&](int i) { return vector[i]; });
    } else {
      return WideTransfers::load<Width>(source);
    }
  }

  __device__ __forceinline__ static int fetch_add(int* word, int term) {
    return atomicAdd(word, term);
  }

  __device__ __forceinline__ static unsigned fetch_xor(unsigned* word, unsigned bits) {
    return atomicXor(word, bits);
  }
};

}  // namespace quern::detail::hip
