// Problems of rope. Their tensors are x, the positions, any frequencies, and y.
#pragma once

#include <optional>

#include "tests/harness/problem.hpp"

namespace quern::test {

/// `RopeOptions`, with values for tensors.
struct RopeSetup {
  double base = 10000;
  bool interleaved = false;
  std::optional<Values> frequencies = std::nullopt;
  ElementType frequency_type = ElementType::float32;
  ElementType position_type = ElementType::int64;
};

Problem rope_problem(ElementType type, const Values& x, const Values& positions,
                     const RopeSetup& setup = {});

}  // namespace quern::test
