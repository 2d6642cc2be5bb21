// Draws a whole call: operation, type, extents, options, values, layouts and a schedule to force.
#pragma once

#include <string_view>

#include "tests/harness/schedules.hpp"
#include "tests/harness/trial.hpp"

namespace quern::test {

/// The lane emulator gets fewer and smaller cases.
struct Case {
  Problem problem;
  std::string_view schedule;  ///< which the library takes only if it can
  Layouts layouts = {};
};

Case any_case();

}  // namespace quern::test
