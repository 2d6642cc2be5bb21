#include "core/ops/merge/description.hpp"
#include "core/ops/merge/problem.hpp"
#include "core/runtime/canonical.hpp"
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

void MergeAttention::enqueue(const Executor& executor) const {
  detail::enqueue(executor, problem_of(outs, lses, out, options.lse));
}

void merge_attention(const Executor& executor, const TensorRef& partial_outs,
                     const TensorRef& partial_lses, const MutableTensorRef& out,
                     const MergeOptions& options) {
  run(executor, MergeAttention{partial_outs, partial_lses, out, options});
}

Descriptions describe_merge() { return describe<MergeAttention>(); }

}  // namespace quern::detail
