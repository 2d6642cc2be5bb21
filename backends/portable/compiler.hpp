// How kernels talk to the compiler.
#pragma once

#include <Kokkos_Macros.hpp>

#define QUERN_INLINE KOKKOS_FORCEINLINE_FUNCTION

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
