// Launches a row formula on one family of kernels, with tiles that the caller gives.
#pragma once

#include "core/patterns/rows/canonical.hpp"
#include "core/patterns/rows/kernels/in_registers.hpp"
#include "core/patterns/rows/kernels/spans.hpp"
#include "core/patterns/rows/kernels/strips.hpp"
#include "core/patterns/rows/stream_plan.hpp"
#include "core/runtime/dispatch.hpp"

namespace quern::detail {

template <class Backend, class T, class Problem, class Space>
struct RowLauncher {
  static constexpr int totals = Problem::totals;

  // These three return false, and do nothing, if no tile of the table holds the rows.

  template <Fit Assumed, int Width, const auto& Table>
  bool in_registers() const {
    const auto holds = [&](RowTile tile) { return rows.along.extent / Width <= tile.longest(); };
    if (!holds(Table.back())) return false;
    with_first_fit(Table, holds, [&]<std::size_t Entry>() {
      using Kernel = RowsInRegisters<Backend, T, Problem, Assumed, Width, Table[Entry]>;
      launch_rows<Backend, T>(exec, "registers", rows,
                              [](const Problem& all) { return Kernel(all); });
    });
    return true;
  }

  /// Only the tiles that rows up to `Longest` need are compiled.
  template <Fit Assumed, LineTile Span, const auto& Table, int Longest = Table.back().longest()>
  bool in_spans() const {
    static_assert(Longest <= Table.back().longest());
    const Index length = rows.along.extent;
    using Any = RowSpans<Backend, T, Problem, Assumed, Span, Table.front(), 0>;
    if (length == 0 || length > Longest || !Any::holds(rows)) return false;
    const auto holds = [&](SpanTile tile) { return length <= tile.longest(); };
    with_first_fit(Table, holds, [&]<std::size_t Entry>() {
      constexpr int shorter = Entry == 0 ? 0 : Table[max(Entry, 1U) - 1].longest();
      if constexpr (shorter < Longest) {
        using Kernel = RowSpans<Backend, T, Problem, Assumed, Span, Table[Entry], shorter>;
        launch_rows<Backend, T>(exec, "spans", rows, [&](const Problem& all) {
          return Kernel(all, Backend::processors(exec));
        });
      }
    });
    return true;
  }

  template <const auto& Table>
  bool in_strips() const {
    using Longest = StripsInRegisters<Backend, T, Problem, Table.back()>;
    const Index length = rows.along.extent;
    const int processors = Backend::processors(exec);
    const int cluster = Backend::largest_cluster(exec);
    // Short slices waste less on short rows, and give a small problem more threads.
    const Index many = Index{processors} * 512 * Table.back().packs;
    const bool are_few = rows.starts.count * length < 4 * many;
    if (length == 0 || length > Longest::longest(cluster, are_few)) return false;
    const bool is_small = 4 * rows.starts.count * length < many || length <= Table.back().packs / 2;
    const auto will_do = [&](LineTile tile) {
      return is_small && length <= tile.packs * tile.threads / Backend::subgroup_width;
    };
    with_first_fit(Table, will_do, [&]<std::size_t Entry>() {
      launch<Backend>(
          exec, {rows.operation, "strided_registers"},
          StripsInRegisters<Backend, T, Problem, Table[Entry]>(rows, processors, cluster));
    });
    return true;
  }

  /// `stageable` says that the input moves in whole packs.
  template <Fit Assumed, Direction PackDirection, int Width, LineTile Team>
  void streamed(const StreamTile& tile, bool stageable) const {
    using Kernel = StreamedRows<Backend, T, Problem, Assumed, PackDirection, Width, Team>;
    StreamPlanner<Backend, T, Kernel, Space, Problem>(exec, rows, tile).run(stageable);
  }

  const Space& exec;
  const Problem& rows;
};

}  // namespace quern::detail
