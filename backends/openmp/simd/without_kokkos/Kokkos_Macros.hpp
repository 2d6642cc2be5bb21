// Stands in for Kokkos' header, which for a GPU only that GPU's compiler takes.
#pragma once

#define KOKKOS_INLINE_FUNCTION inline
#define KOKKOS_FORCEINLINE_FUNCTION __attribute__((always_inline)) inline
