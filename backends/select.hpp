// Which back end serves an execution space.
#pragma once

#include <type_traits>

#include <Kokkos_Core.hpp>

#include <quern/config.hpp>

#include "backends/openmp/backend.hpp"
#include "backends/portable/backend.hpp"

#ifdef QUERN_WITH_CUDA
#include "backends/cuda/backend.hpp"
#endif
#ifdef QUERN_WITH_HOPPER
#include "backends/cuda/hopper/tier.hpp"
#endif
#ifdef QUERN_WITH_HIP
#include "backends/hip/backend.hpp"
#endif

namespace quern::detail {

template <class Space>
struct BackendOf {
  using Type = std::conditional_t<portable::is_host<Space>, openmp::Backend<Space>,
                                  portable::Backend<Space>>;
};

#ifdef QUERN_WITH_CUDA
template <>
struct BackendOf<Kokkos::Cuda> {
  using Type = cuda::Backend;
};
#endif

#ifdef QUERN_WITH_HIP
template <>
struct BackendOf<Kokkos::HIP> {
  using Type = hip::Backend;
};
#endif

template <class Space>
using BackendFor = typename BackendOf<Space>::Type;

}  // namespace quern::detail
