// The execution space under test, as Kokkos knows it.
#pragma once

#include <variant>

#include <quern/detail/execution.hpp>

#include "tests/harness/space.hpp"

namespace quern::test {

struct Instance::State {
  detail::AnyInstance any;
};

/// Calls `function` with the default instance, as its own type.
template <class Function>
void with_space(const Function& function) {
  std::visit(function, instance().state().any);
}

}  // namespace quern::test
