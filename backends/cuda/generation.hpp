#pragma once

#include <Kokkos_Macros.hpp>

namespace quern::detail::cuda {

/// The same kernels take more registers before Hopper, so some tiles are smaller there.
#if defined(KOKKOS_ARCH_AMPERE) || defined(KOKKOS_ARCH_ADA89)
inline constexpr bool is_before_hopper = true;
#else
inline constexpr bool is_before_hopper = false;
#endif

}  // namespace quern::detail::cuda
