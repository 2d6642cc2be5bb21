// The primitives for AMD GPUs. backends/portable states what each must do.
#pragma once

#include <type_traits>

#include <Kokkos_Core.hpp>

#include "backends/hip/atom.hpp"
#include "backends/hip/launch.hpp"
#include "backends/hip/math.hpp"
#include "backends/hip/subgroup.hpp"
#include "backends/hip/tuning.hpp"
#include "backends/portable/atom.hpp"
#include "backends/portable/memory.hpp"

namespace quern::detail::hip {

#if defined(KOKKOS_ARCH_AMD_GFX90A) || defined(KOKKOS_ARCH_AMD_GFX942) || \
    defined(KOKKOS_ARCH_AMD_GFX942_APU) || defined(KOKKOS_ARCH_AMD_GFX950)
inline constexpr bool has_mfma = true;
#else
inline constexpr bool has_mfma = false;
#endif

struct Backend : Subgroup, Math, portable::WideTransfers, Launcher {
  template <class T>
  using Atom = std::conditional_t<has_mfma && sizeof(T) == 2, MfmaAtom<T>,
                                  portable::FmaAtom<Backend, T, subgroup_width / 8, 2,
                                                    pack_width<RealOf<T>>, pack_width<RealOf<T>>>>;

  template <class T>
  using Tuning = hip::Tuning<T>;
};

}  // namespace quern::detail::hip
