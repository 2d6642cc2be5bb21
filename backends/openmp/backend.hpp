// The portable primitives, with a launch that also works inside the caller's parallel region.
#pragma once

#include "backends/openmp/launch.hpp"
#include "backends/portable/backend.hpp"

namespace quern::detail::openmp {

struct Backend : portable::Primitives, Launcher {};

}  // namespace quern::detail::openmp
