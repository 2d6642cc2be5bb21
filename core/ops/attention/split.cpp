#include "core/ops/attention/split.hpp"

#include <cstddef>

#include "core/ops/attention/parts.hpp"
#include "core/runtime/enqueue.hpp"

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
  MergeProblem parts =
      merge_of_parts(problem, sharing_.parts, arrays.outs, arrays.maxima, arrays.sums, scale);
  parts.rows_of_range = problem.group_rows();
  if (sharing_.stretches > 0) {  // each group has its own range of slots
    parts.ranges = arrays.ranges;
    parts.lse_stride = problem.group_rows();
    parts.outs.rows = divide_up(sharing_.stretches, problem.groups());
    parts.outs.row_stride = parts.lse_stride * parts.outs.cols;
  }
  parts.label = label;
  enqueue(executor, parts);
}

}  // namespace quern::detail
