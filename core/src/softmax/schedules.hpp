#pragma once

#include "core/kernels/softmax_online.hpp"
#include "core/kernels/softmax_registers.hpp"
#include "core/kernels/softmax_strided.hpp"
#include "core/src/canonical.hpp"
#include "core/src/dispatch.hpp"
#include "core/src/launch.hpp"
#include "core/src/schedule.hpp"
#include "core/src/softmax/problem.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
void schedule_strided_softmax(const Space& exec, const Planes& planes) {
  using Tuning = typename Backend::template Tuning<T>;
  const auto run = [&]<int Width>() {
    launch<Backend, "quern::softmax::strided">(
        exec, StridedSoftmax<Backend, T, Width, Tuning::softmax_strided>(planes));
  };
  // Lanes that cannot load packs do better with neighbouring elements; a lone thread does not.
  if constexpr (Tuning::softmax_strided.threads > 1) {
    if (!lines_are_packed(planes, 0, &Planes::across)) return run.template operator()<1>();
  }
  run.template operator()<Tuning::softmax_strided_width>();
}

template <class Backend, class T, class Space>
void schedule(const Space& exec, const SoftmaxProblem& rows) {
  using Tuning = typename Backend::template Tuning<T>;

  const Planes planes = planes_of(rows);
  if (take_schedule("strided", packed_across(planes))) {
    return schedule_strided_softmax<Backend, T>(exec, planes);
  }

  const bool may_lead = rows.along.strides[0] == 1 && !lines_are_packed(rows, 0);
  const Index row_packs =
      divide_up(rows.along.extent + (may_lead ? pack_width<T> - 1 : 0), pack_width<T>);
  const bool whole_packs = lines_are_packed(rows, 0) && lines_are_packed(rows, 1) &&
                           rows.along.extent % pack_width<T> == 0;
  const auto holds_row = [&](RowTile entry) { return row_packs <= entry.row_packs(); };
  if (holds_row(Tuning::softmax_registers.back()) && take_schedule("registers")) {
    return with_first_fit(Tuning::softmax_registers, holds_row, [&]<std::size_t Entry>() {
      constexpr LineTile tile = Tuning::softmax_registers[Entry].tile;
      const auto run = [&]<class RowType>() {
        launch<Backend, "quern::softmax::registers">(
            exec, RegisterSoftmax<Backend, T, tile, RowType>(rows, row_packs));
      };
      if (whole_packs) return run.template operator()<PackedRow<Backend, T>>();
      run.template operator()<Row<Backend, T>>();
    });
  }

  launch<Backend, "quern::softmax::online">(
      exec, OnlineSoftmax<Backend, T, Tuning::softmax_online>(rows));
}

}  // namespace quern::detail
