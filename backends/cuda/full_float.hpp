#pragma once

#include "core/base/tuning.hpp"

namespace quern::detail::cuda {

/// Float as split TF32 takes three matrix instructions for each, which pays only where they are
/// many times as fast as multiply-adds.
#if defined(KOKKOS_ARCH_AMPERE86) || defined(KOKKOS_ARCH_AMPERE87) || \
    defined(KOKKOS_ARCH_ADA89) || defined(KOKKOS_ARCH_BLACKWELL120)
inline constexpr AtomKind full_float = AtomKind::plain;
#else
inline constexpr AtomKind full_float = AtomKind::split_tf32;
#endif

}  // namespace quern::detail::cuda
