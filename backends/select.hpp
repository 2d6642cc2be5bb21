// Which back end serves an execution space.
#pragma once

#include <Kokkos_Core.hpp>

#include "backends/portable/backend.hpp"

#ifdef KOKKOS_ENABLE_CUDA
#include "backends/cuda/backend.hpp"
#endif
#ifdef KOKKOS_ENABLE_HIP
#include "backends/hip/backend.hpp"
#endif

namespace quern::detail {

template <class Space>
struct BackendOf {
  using Type = portable::Backend<Space>;
};

#ifdef KOKKOS_ENABLE_CUDA
template <>
struct BackendOf<Kokkos::Cuda> {
  using Type = cuda::Backend;
};
#endif

#ifdef KOKKOS_ENABLE_HIP
template <>
struct BackendOf<Kokkos::HIP> {
  using Type = hip::Backend;
};
#endif

template <class Space>
using BackendFor = typename BackendOf<Space>::Type;

}  // namespace quern::detail
