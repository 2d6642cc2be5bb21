#include "core/src/attention/split.hpp"

#include <cstddef>

#include "core/src/canonical.hpp"
#include "core/src/enqueue.hpp"
#include "core/src/merge/problem.hpp"

namespace quern::detail {

KeySplit::KeySplit(const AttentionProblem& problem, KeySharing sharing, Index& bytes)
    : sharing_(sharing) {
  const auto reserve = [&](Index size) {
    const Index start = bytes;
    bytes += divide_up(size, pack_bytes) * pack_bytes;
    return start;
  };
  const Index statistic =
      sharing.slots(problem.groups()) * problem.group_rows() * size_of(real_type_of(problem.type));
  outs_ = reserve(statistic * problem.v.first.cols);
  maxima_ = reserve(statistic);
  sums_ = reserve(statistic);
  ranges_ = reserve(problem.groups() * Index{sizeof(PartRange)});
}

KeySplit::Arrays KeySplit::in(void* workspace) const {
  auto* const start = static_cast<std::byte*>(workspace);
  return {start + outs_, start + maxima_, start + sums_,
          reinterpret_cast<PartRange*>(start + ranges_)};
}

void KeySplit::merge(const Executor& executor, const Label& label, const AttentionProblem& problem,
                     double scale, void* workspace) const {
  const Arrays arrays = in(workspace);
  const Index dim = problem.v.first.cols;
  const Heads<void>& lse = problem.lse;
  const Heads<void>& out = problem.out;
  IndexMap<4> rows;
  const auto add_axis = [&](Index extent, Index lse_stride, Index out_stride) {
    append(rows, {extent, {rows.count * dim, rows.count, lse_stride, out_stride}});
  };
  add_axis(out.first.rows, lse.first.row_stride, out.first.row_stride);
  add_axis(problem.heads, lse.head_stride, out.head_stride);
  add_axis(problem.sequences, lse.batch_stride, out.batch_stride);

  const bool is_even = sharing_.stretches == 0;
  const Index parts = is_even ? sharing_.parts : divide_up(sharing_.stretches, problem.groups());
  const Index part_stride = is_even ? rows.count : problem.group_rows();
  enqueue(executor, LabelledMerge{{.type = problem.type,
                                   .partial_type = real_type_of(problem.type),
                                   .outs = {arrays.outs, parts, dim, part_stride * dim, 1},
                                   .lses = arrays.maxima,
                                   .lse_stride = part_stride,
                                   .out = out.first.data,
                                   .out_stride = out.first.col_stride,
                                   .lse = lse.first.data,
                                   .rows = rows,
                                   .sums = arrays.sums,
                                   .ranges = is_even ? nullptr : arrays.ranges,
                                   .rows_of_range = problem.group_rows(),
                                   .scale = scale},
                                  label});
}

}  // namespace quern::detail
