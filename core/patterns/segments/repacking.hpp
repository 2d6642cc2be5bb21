// Where the rows of a tensor lie side by side, as in LayoutLeft, each element that an index picks
// would cost a sector of its own. So some columns at a time go through a row-major copy.
#pragma once

#include "core/patterns/segments/problem.hpp"
#include "core/runtime/repack.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail {

class ColumnRepacking {
 public:
  enum Tensor : std::uint8_t { table, list };

  /// Its copies take no more than `room` bytes.
  ColumnRepacking(const Segments& problem, Tensor tensor, Index room)
      : problem_(problem), tensor_(tensor) {
    constexpr int sector = 32;
    constexpr int most_bytes = 128;
    const Index size = size_of(problem.type);
    const Stack whole = stack_of(problem);
    const Index row_bytes = min(room / whole.first.rows / sector * sector, most_bytes);
    const bool holds = problem.entries.rank == 1 && problem.columns.rank == 1 && row_bytes > 0 &&
                       is_finer(whole.first.row_stride, whole.first.col_stride);
    const bool pays = problem.columns.count * size >= sector && problem.elements() >= 0x1p22 &&
                      2 * problem.entries.count >= whole.first.rows;
    if (!holds || !take_schedule("repack", pays)) return;
    at_once_ = row_bytes / size;
    bytes_ = divide_up(whole.first.rows * row_bytes, most_bytes) * most_bytes;
  }

  bool is_on() const { return at_once_ > 0; }
  Index bytes() const { return bytes_; }

  /// Calls `solve(part)` for each group of columns, or if it is off for the whole.
  template <class Solve>
  void run(const Executor& executor, void* workspace, const Solve& solve) const {
    if (!is_on()) return solve(problem_);
    for (Index first = 0; first < problem_.columns.count; first += at_once_) {
      Segments part = problem_;
      Axis<2>& columns = part.columns.axes[0];
      part.columns.count = columns.extent = min(at_once_, columns.extent - first);
      advance(part.table, part.type, first * columns.strides[table]);
      advance(part.list, part.type, first * columns.strides[list]);

      Index bytes = 0;
      const Repacked copy(stack_of(part), bytes);
      copy.fill(executor, part.operation, workspace);
      (tensor_ == table ? part.table : part.list) = workspace;
      (tensor_ == table ? part.row_stride : part.entries.axes[0].strides[list]) =
          copy.in(workspace).first.row_stride;
      columns.strides[tensor_] = 1;
      solve(part);
    }
  }

 private:
  Stack stack_of(const Segments& part) const {
    const auto& [columns, strides] = part.columns.axes[0];
    const Axis<2>& entries = part.entries.axes[0];
    if (tensor_ == table)
      return {part.type, {part.table, part.rows, columns, part.row_stride, strides[table]}, {}};
    return {
        part.type, {part.list, entries.extent, columns, entries.strides[list], strides[list]}, {}};
  }

  const Segments& problem_;
  Tensor tensor_;
  Index at_once_ = 0;
  Index bytes_ = 0;
};

}  // namespace quern::detail
