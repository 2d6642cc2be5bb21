// How a schedule launches its kernel.
#pragma once

#include "core/runtime/schedule.hpp"

namespace quern::detail {

/// Enqueues all of `kernel`'s teams.
template <class Backend, class Space, class Kernel>
void launch(const Space& exec, const Label& label, const Kernel& kernel) {
  Backend::launch(exec, text_of(label), kernel.teams(), kernel);
}

}  // namespace quern::detail
