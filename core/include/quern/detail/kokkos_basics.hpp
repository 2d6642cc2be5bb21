// The little that scalar code needs of Kokkos. The host's SIMD kernels do without its headers,
// which for a GPU only that GPU's compiler takes.
#pragma once

#ifdef QUERN_WITHOUT_KOKKOS
#define KOKKOS_INLINE_FUNCTION inline
#define KOKKOS_FORCEINLINE_FUNCTION __attribute__((always_inline)) inline
#else
#include <Kokkos_Macros.hpp>
#include <Kokkos_ReductionIdentity.hpp>
#endif
