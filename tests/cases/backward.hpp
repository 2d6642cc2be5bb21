// Problems of the backward calls, which follow from those of their forward calls. The gradient of a
// tensor `name` is `grad_name`: an input for one of the forward call's outputs, and an output for
// one of its inputs.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "tests/harness/problem.hpp"

namespace quern::test {

struct BackwardSetup {
  std::function<bool(std::string_view input)> wants = [](std::string_view) { return true; };
  std::function<Values(const Dims&)> upstream = [](const Dims& extents) {
    return uniform(extents);
  };
};

/// `forward` may be attention's backward call. If the setup wants no gradient, it gets the first.
Problem backward_problem(const Problem& forward, const BackwardSetup& setup = {});

std::string_view forward_of(std::string_view backward);

/// It lives as long as the program.
std::string_view gradient_of(std::string_view tensor);

/// Sets `call` and `reference` for a problem that has its tensors.
void set_backward_calls(Problem& problem);

/// The same for the slack, once it is solved.
void set_backward_slack(Problem& problem, const Problem& forward);

}  // namespace quern::test
