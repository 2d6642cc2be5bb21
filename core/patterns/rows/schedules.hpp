// The choice of a schedule, for every operation that reduces rows. `Tiles` is the back end's table
// for the operation, and `on` a `RowLauncher`. A table that leaves out spans, strips or ragged
// registers has fewer kernels to compile, and gives those rows to others.
#pragma once

#include "core/patterns/rows/fold_schedules.hpp"
#include "core/patterns/rows/launcher.hpp"

namespace quern::detail {

template <Fit Assumed, Direction PackDirection, int Width, StreamTile Tile, class Launcher>
void stream_rows(const Launcher& on, bool stageable) {
  on.template streamed<Assumed, PackDirection, Width, Tile.team>(Tile, stageable);
}

template <class Tiles, class Launcher>
void schedule_across(const Launcher& on) {
  constexpr auto across = Direction::across;
  const bool has_packs = fits_across(on.rows, Tiles::strided_width);
  // With any other leading dimension, neighbouring lanes take neighbouring elements.
  if constexpr (requires { Tiles::strided_odd; }) {
    if (fits_across(on.rows, 1)) {
      if constexpr (Launcher::totals == 0 && requires { Tiles::strips; }) {
        if (take_schedule("strided_registers") && on.template in_strips<Tiles::strips>()) return;
      }
      if (!has_packs) return stream_rows<Fit::whole, across, 1, Tiles::strided_odd>(on, true);
    }
  }
  if (has_packs)
    return stream_rows<Fit::whole, across, Tiles::strided_width, Tiles::strided>(on, true);
  constexpr int width = Tiles::strided_general_width;
  stream_rows<Fit::general, across, width, Tiles::strided_general>(on, width == 1);
}

/// Returns whether it launched them.
template <class Tiles, class Launcher>
bool schedule_spans(const Launcher& on) {
  const auto& rows = on.rows;
  const Index length = rows.along.extent;
  const bool has_loose = length % Tiles::width != 0 || !moves_in_packs(rows, Tiles::width, rows.y);
  if (!take_schedule("spans", has_loose)) return false;
  constexpr int longest = Tiles::spans_up_to;
  return (fit_along(rows, 1) == Fit::whole &&
          on.template in_spans<Fit::whole, Tiles::span, Tiles::spans, longest>()) ||
         on.template in_spans<Fit::general, Tiles::span, Tiles::spans_general, longest>();
}

template <class Tiles, class Launcher>
void schedule_along(const Launcher& on) {
  constexpr int width = Tiles::width;
  const auto& rows = on.rows;
  const Fit fit = fit_along(rows, width);
  const bool registers = take_schedule("registers");
  if (fit == Fit::general) {
    if (registers && on.template in_registers<Fit::general, width, Tiles::registers_general>())
      return;
    const int leader = rows.types[rows.y] == rows.type ? rows.y : rows.x;
    const bool stageable =
        rows.along.strides[leader] == 1 && moves_in_packs(rows, width, rows.x, leader);
    return stream_rows<Fit::general, Direction::along, width, Tiles::stream_general>(on, stageable);
  }

  constexpr Fit ragged = width > 1 ? Fit::ragged : Fit::whole;
  if (registers && fit == Fit::whole) {
    if (on.template in_registers<Fit::whole, width, Tiles::registers>()) return;
  } else if (registers) {
    if constexpr (requires { Tiles::registers_ragged; }) {
      if (on.template in_registers<ragged, width, Tiles::registers_ragged>()) return;
    } else {
      if (on.template in_registers<Fit::general, width, Tiles::registers_general>()) return;
    }
  }
  stream_rows<ragged, Direction::along, width, Tiles::stream>(on, true);
}

template <class Backend, class T, class Space, RowProblem Problem>
void schedule(const Space& exec, const Problem& rows) {
  using Tiles = typename Problem::template Tiles<typename Backend::template Tuning<T>>;
  const RowLauncher<Backend, T, Problem, Space> on{exec, rows};
  if (take_family("strided", lie_side_by_side(on.rows))) return schedule_across<Tiles>(on);
  if constexpr (requires { Tiles::spans; }) {
    if (schedule_spans<Tiles>(on)) return;
  }
  schedule_along<Tiles>(on);
}

}  // namespace quern::detail
