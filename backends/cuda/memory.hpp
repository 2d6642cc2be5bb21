// Staging is cp.async: from global memory to scratch without passing through registers.
#pragma once

#include "backends/portable/memory.hpp"

namespace quern::detail::cuda {

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

struct Transfers : portable::WideTransfers {
  /// Left to itself, nvcc often takes a pack apart and stores it word by word.
  template <int Width, class T>
  __device__ __forceinline__ static void store_global(T* target, const Pack<T, Width>& pack) {
    if constexpr (sizeof pack == sizeof(uint4)) {
      uint4 words;
      memcpy(&words, static_cast<const void*>(&pack), sizeof words);
      asm("st.global.wb.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(target), "r"(words.x), "r"(words.y),
          "r"(words.z), "r"(words.w)
          : "memory");
    } else if constexpr (sizeof pack == sizeof(uint2) && Width > 1) {
      uint2 words;
      memcpy(&words, static_cast<const void*>(&pack), sizeof words);
      asm("st.global.wb.v2.u32 [%0], {%1, %2};" ::"l"(target), "r"(words.x), "r"(words.y)
          : "memory");
    } else {
      store(target, pack);
    }
  }

  __device__ __forceinline__ static int fetch_add(int* word, int term) {
    return atomicAdd(word, term);
  }

  __device__ __forceinline__ static unsigned fetch_xor(unsigned* word, unsigned bits) {
    return atomicXor(word, bits);
  }

  template <class T>
  __device__ __forceinline__ static T* step(T* element, Index stride) {
    asm("add.s64 %0, %0, %1;" : "+l"(element) : "l"(stride * Index{sizeof(T)}));
    __builtin_assume(__isGlobal(element));
    return element;
  }

  __device__ __forceinline__ static void prefetch(const void* address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
  }

  template <class T>
  __device__ __forceinline__ static void stage(T* target, const T* source, int count) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)),
                 "l"(source), "r"(count * static_cast<int>(sizeof(T))));
  }

  template <class T>
  __device__ __forceinline__ static void stage_if(bool wanted, T* target, const T* source) {
    asm volatile(
        "{ .reg .pred ignored; setp.eq.b32 ignored, %2, 0;"
        "cp.async.cg.shared.global [%0], [%1], 16, ignored; }" ::"r"(shared_address(target)),
        "l"(source), "r"(int{wanted}));
  }

  /// cp.async moves no fewer than 4 bytes.
  template <class T>
  __device__ __forceinline__ static void stage_element(bool wanted, T* target, const T* source) {
    if constexpr (sizeof(T) < 4) {
      WideTransfers::stage_element(wanted, target, source);
    } else {
      asm volatile(
          "{ .reg .pred ignored; setp.eq.b32 ignored, %2, 0;"
          "cp.async.ca.shared.global [%0], [%1], %3, ignored; }" ::"r"(shared_address(target)),
          "l"(source), "r"(int{wanted}), "n"(sizeof(T)));
    }
  }

  __device__ __forceinline__ static void commit_staging() {
    asm volatile("cp.async.commit_group;");
  }

  template <int Pending>
  __device__ __forceinline__ static void await_staging() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
  }
};

}  // namespace quern::detail::cuda
