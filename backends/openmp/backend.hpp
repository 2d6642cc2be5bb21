// The portable primitives, with a launch that knows when not to fork.
#pragma once

#include "backends/openmp/launch.hpp"
#include "backends/portable/backend.hpp"

namespace quern::detail::openmp {

struct Backend : portable::Primitives, Launcher {};

}  // namespace quern::detail::openmp
