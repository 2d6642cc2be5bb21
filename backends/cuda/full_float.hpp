#pragma once

#include "core/base/tuning.hpp"

namespace quern::detail::cuda {

/// A product of split floats takes several matrix instructions, which pays only where they are many
/// times as fast as multiply-adds.
#if defined(KOKKOS_ARCH_AMPERE86) || defined(KOKKOS_ARCH_AMPERE87) || \
    defined(KOKKOS_ARCH_ADA89) || defined(KOKKOS_ARCH_BLACKWELL120)
inline constexpr bool splits_floats = false;
#else
inline constexpr bool splits_floats = true;
#endif

}  // namespace quern::detail::cuda
