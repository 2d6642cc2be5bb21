// Where the benchmarks run: on the best space that the library was built for.
#pragma once

#include <tuple>

#include <Kokkos_Core.hpp>

#include <quern/config.hpp>

namespace quern::bench {

using Space = std::tuple_element_t<0, WithSpaces<std::tuple>>;

inline constexpr bool on_gpu = !Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible;

}  // namespace quern::bench
