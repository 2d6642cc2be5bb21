#pragma once

#include "core/kernels/transpose.hpp"
#include "core/src/elementwise_schedules.hpp"
#include "core/src/transpose/problem.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
void schedule(const Space& exec, const TransposeProblem& lines) {
  using Tuning = typename Backend::template Tuning<T>;
  const Planes planes = planes_of(lines);
  const bool packed =
      lines_are_packed(planes, 0, &Planes::across) && lines_are_packed(planes, 1, &Planes::along);

  if (packed && take_schedule("packed_tiles", packed_across(planes))) {
    launch<Backend, "quern::transpose::packed_tiles">(
        exec, TiledTranspose<Backend, T, pack_width<T>, Tuning::transpose_packed>(planes));
  } else if (take_schedule("tiles", packed_across(planes))) {
    launch<Backend, "quern::transpose::tiles">(
        exec, TiledTranspose<Backend, T, 1, Tuning::transpose_scalar>(planes));
  } else {
    schedule_elementwise<Backend, T, "quern::transpose::packed", "quern::transpose::scalar">(
        exec, lines, Copy{});
  }
}

}  // namespace quern::detail
