// How kernels talk to the compiler.
#pragma once

#include <quern/detail/kokkos_basics.hpp>

// Forced inlining makes a host build several times slower, and is lost on one that is not for
// speed.
#if defined(__CUDACC__) || defined(__HIPCC__) || \
    (defined(__OPTIMIZE__) && !defined(QUERN_EMULATED_GPU))
#define QUERN_INLINE KOKKOS_FORCEINLINE_FUNCTION
#else
#define QUERN_INLINE KOKKOS_INLINE_FUNCTION
#endif

// On a GPU an array stays in registers only if every loop over it is unrolled. A host compiler
// decides for itself.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define QUERN_PRAGMA(text) _Pragma(#text)
#define QUERN_UNROLL QUERN_PRAGMA(unroll)
#define QUERN_UNROLL_BY(count) QUERN_PRAGMA(unroll count)
#else
#define QUERN_UNROLL
#define QUERN_UNROLL_BY(count)
#endif

namespace quern::detail {

/// `value`, but the compiler does not know that. What a kernel works out from it after a long loop
/// therefore takes no registers during the loop.
QUERN_INLINE int afresh(int value) {
#if defined(__CUDA_ARCH__)
  asm volatile("" : "+r"(value));
#elif defined(__HIP_DEVICE_COMPILE__)
  asm volatile("" : "+v"(value));
#endif
  return value;
}

}  // namespace quern::detail
