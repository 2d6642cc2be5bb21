// What the command prints.
#pragma once

#include <ostream>
#include <vector>

#include "core/model/command/samples.hpp"

namespace quern::detail::model {

void print_ports(std::ostream& stream, const char* title, const std::vector<Port>& ports);

/// With `is_timed` it runs the plan several times, and gives each step its least time.
void print_plan(std::ostream& stream, const Executor& executor, const Runner& model,
                const Samples& samples, bool is_timed);

}  // namespace quern::detail::model
