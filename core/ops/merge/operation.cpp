#include "core/ops/merge/operation.hpp"

#include <ranges>

#include "core/runtime/canonical.hpp"
#include "core/runtime/checks.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

/// `out` has elements.
MergeProblem problem_of(const TensorRef& outs, const TensorRef& lses, const MutableTensorRef& out,
                        const std::optional<MutableTensorRef>& lse) {
  // Without parts, the strides of the inputs mean nothing.
  const auto input_stride = [](const TensorRef& input, int dim) {
    return input.size() == 0 ? 0 : stride_from_end(input, dim);
  };
  IndexMap<4> rows;
  for (int dim = -2; dim >= -out.rank(); --dim) {
    append(rows, {out.extent(dim),
                  {input_stride(outs, dim), input_stride(lses, dim + 1),
                   lse ? stride_from_end(*lse, dim + 1) : 0, stride_from_end(out, dim)}});
  }
  return {.type = out.type(),
          .partial_type = outs.type(),
          .outs = {outs.data(), outs.extent(0), outs.extent(-1), input_stride(outs, -outs.rank()),
                   input_stride(outs, -1)},
          .lses = lses.data(),
          .lse_stride = input_stride(lses, -lses.rank()),
          .out = out.data(),
          .out_stride = stride_from_end(out, -1),
          .lse = lse ? lse->data() : nullptr,
          .rows = simplified(rows)};
}

}  // namespace

Dims merge_attention_extents(const TensorRef& partial_outs) {
  Checks("merge_attention").rank({"partial_outs", partial_outs}, 2);
  const Dims& extents = partial_outs.extents();
  return std::ranges::subrange(extents.begin() + 1, extents.end());
}

void check_merge_attention(Memory memory, const TensorRef& partial_outs,
                           const TensorRef& partial_lses, const TensorRef& out,
                           const MergeOptions& options) {
  const Checks checks("merge_attention");
  const Named outs{"partial_outs", partial_outs};
  const Named lses{"partial_lses", partial_lses};
  const Named output{"out", out};
  checks.data(memory, {output});
  checks.data_or_float(memory, outs, output);
  checks.statistic(memory, lses, output);
  checks.extents(output, merge_attention_extents(partial_outs), {outs});
  checks.extents(lses, without_last(partial_outs.extents()), {outs});
  if (out.extent(-1) == 0) checks.fail(outs, " must have a head dimension of at least 1");
  checks.separate(output, {outs, lses});
  if (!options.lse) return;
  const Named lse{"lse", *options.lse};
  checks.statistic(memory, lse, output);
  checks.extents(lse, without_last(out.extents()), {output});
  checks.separate(lse, {outs, lses, output});
}

void merge_attention(const Executor& executor, const TensorRef& partial_outs,
                     const TensorRef& partial_lses, const MutableTensorRef& out,
                     const MergeOptions& options) {
  check_merge_attention(executor.memory, partial_outs, partial_lses, out, options);
  if (out.size() == 0) return;
  enqueue(executor, LabelledMerge{problem_of(partial_outs, partial_lses, out, options.lse)});
}

}  // namespace quern::detail
