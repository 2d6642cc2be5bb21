// The choice between packs and single elements, for every operation that works element by element.
#pragma once

#include "core/patterns/map/kernel.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/launch.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail {

template <class Backend, class T, class Space, class Formula>
void schedule_elementwise(const Space& exec, const Label& label, const Lines& lines,
                          Formula formula) {
  using Tuning = typename Backend::template Tuning<T>;
  if (lines_are_packed(lines, 0) && lines_are_packed(lines, 1) && take_schedule("packed")) {
    using Kernel =
        Elementwise<Backend, T, Tuning::elementwise_width, Tuning::elementwise_packed, Formula>;
    launch<Backend>(exec, label.or_else("packed"), Kernel(lines, formula));
  } else {
    using Kernel = Elementwise<Backend, T, 1, Tuning::elementwise_scalar, Formula>;
    launch<Backend>(exec, label.or_else("scalar"), Kernel(lines, formula));
  }
}

}  // namespace quern::detail
