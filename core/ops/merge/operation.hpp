#pragma once

#include <quern/detail/basic_tensor_ref.hpp>
#include <quern/options.hpp>

#include "core/ops/merge/problem.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail {

/// Split attention merges under its own name.
struct LabelledMerge : MergeProblem {
  Label label{"merge_attention", "rows"};
};

/// The extents of the output. Throws if `partial_outs` is no stack of outputs.
Dims merge_attention_extents(const TensorRef& partial_outs);

void check_merge_attention(Memory memory, const TensorRef& partial_outs,
                           const TensorRef& partial_lses, const TensorRef& out,
                           const MergeOptions& options);

}  // namespace quern::detail
