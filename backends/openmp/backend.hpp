// The portable primitives, on the threads of a host space.
#pragma once

#include "backends/openmp/launch.hpp"
#include "backends/portable/backend.hpp"

namespace quern::detail::openmp {

template <class Space>
struct Backend : portable::Primitives, Launcher<Space> {};

}  // namespace quern::detail::openmp
