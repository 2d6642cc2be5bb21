// A program has one schedule, in each of its three kinds of arithmetic.
#pragma once

#include <type_traits>

#include "core/patterns/program/kernel.hpp"
#include "core/runtime/launch.hpp"

namespace quern::detail {

template <class Backend, class Real, class Space>
void schedule(const Space& exec, const ProgramProblem& program) {
  if constexpr (std::is_same_v<Real, double>) {
    if (program.is_integer)
      return launch<Backend>(exec, program.map.label,
                             Interpreter<Backend, Index>(program, Backend::processors(exec)));
  }
  launch<Backend>(exec, program.map.label,
                  Interpreter<Backend, Real>(program, Backend::processors(exec)));
}

}  // namespace quern::detail
