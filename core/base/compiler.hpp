// How kernels talk to the compiler.
#pragma once

#include <quern/detail/kokkos_basics.hpp>

// Forced inlining makes a host build several times slower, and is lost on one that is not for
// speed.
#if defined(__CUDACC__) || defined(__HIPCC__) || defined(QUERN_SIMD_TARGET) || \
    (defined(__OPTIMIZE__) && !defined(QUERN_EMULATED_GPU))
#define QUERN_INLINE KOKKOS_FORCEINLINE_FUNCTION
#else
#define QUERN_INLINE KOKKOS_INLINE_FUNCTION
#endif

// An array stays in registers only if every loop over it is unrolled. For the portable kernels a
// host compiler decides for itself.
#define QUERN_PRAGMA(text) _Pragma(#text)
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define QUERN_UNROLL QUERN_PRAGMA(unroll)
#define QUERN_UNROLL_BY(count) QUERN_PRAGMA(unroll count)
#elif defined(QUERN_SIMD_TARGET)
#define QUERN_UNROLL QUERN_PRAGMA(GCC unroll 16)
#define QUERN_UNROLL_BY(count)
#else
#define QUERN_UNROLL
#define QUERN_UNROLL_BY(count)
#endif

// Formulas stand between these two, so that the host's SIMD kernels get them compiled for their own
// instruction set. To keep the sets' code apart, all in between is either QUERN_INLINE or a
// template that takes the arithmetic as an argument. A lambda there has a capture, if only `[&]`:
// GCC gives one without a second entry point, which lacks the instruction set.
#ifdef QUERN_SIMD_TARGET
#include <hwy/highway.h>
#define QUERN_FORMULAS_BEGIN HWY_BEFORE_NAMESPACE()
#define QUERN_FORMULAS_END HWY_AFTER_NAMESPACE()
#else
#define QUERN_FORMULAS_BEGIN static_assert(true)
#define QUERN_FORMULAS_END static_assert(true)
#endif
