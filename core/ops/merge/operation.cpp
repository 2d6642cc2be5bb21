#include "core/runtime/operation.hpp"

#include <ranges>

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

struct MergeAttention {
  static constexpr const char* name = "merge_attention";

  Arguments arguments() {
    return {{"partial_outs", &outs},
            {"partial_lses", &lses, Holds::statistics},
            {"out", &out, Holds::data_or_16_bits},
            {"lse", &options.lse, Holds::statistics}};
  }

  Dims result_extents(const Checks& checks) const {
    checks.rank({"partial_outs", outs}, 2);
    return std::ranges::subrange(outs.extents().begin() + 1, outs.extents().end());
  }

  void check(const Checks& checks, const Dims& /*extents*/) const {
    const Named parts{"partial_outs", outs};
    checks.extents({"partial_lses", lses}, without_last(outs.extents()), {&parts, 1});
    if (outs.extent(-1) == 0) checks.fail(parts, " must have a head dimension of at least 1");
  }

  void enqueue(const Executor& executor) const {
    detail::enqueue(executor, problem_of(outs, lses, out, options.lse));
  }

  TensorRef outs = unset();
  TensorRef lses = unset();
  MutableTensorRef out = unset();
  MergeOptions options = {};
};

}  // namespace

void merge_attention(const Executor& executor, const TensorRef& partial_outs,
                     const TensorRef& partial_lses, const MutableTensorRef& out,
                     const MergeOptions& options) {
  run(executor, MergeAttention{partial_outs, partial_lses, out, options});
}

Descriptions describe_merge() { return describe<MergeAttention>(); }

}  // namespace quern::detail
