// The gradients of `out = sum(w * outs)`, with `w = softmax(lses)` over the parts, from the kernels
// of other operations:
//
//   grad_outs = w * grad_out
//   grad_lses = softmax_backward(outs . grad_out) + w * grad_lse
#include "core/ops/activate/backward/formula.hpp"
#include "core/ops/merge/description.hpp"
#include "core/ops/softmax/backward/formula.hpp"
#include "core/runtime/broadcast_gradients.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

/// `[parts, ..., dim]` as `[..., parts, dim]`.
template <class Ref>
Ref parts_as_rows(const Ref& tensor) {
  const auto rotated = [](Dims dims) {
    const Index parts = dims[0];
    for (int dim = 0; dim + 2 < dims.size(); ++dim) dims[dim] = dims[dim + 1];
    dims[dims.size() - 2] = parts;
    return dims;
  };
  return tensor.with_layout(rotated(tensor.extents()), rotated(tensor.strides()));
}

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): `run` takes the derived type
struct MergeAttentionBackward : MergeAttention {
  static constexpr const char* name = "merge_attention_backward";

  Arguments arguments() {
    return {{"partial_outs", &outs},
            {"partial_lses", &lses, Holds::statistics},
            like_result("grad_out", &upstream.result, Holds::data_or_16_bits),
            like_result("grad_lse", &upstream.further, Holds::statistics),
            like_input("grad_partial_outs", &gradients.partial_outs, "partial_outs"),
            like_input("grad_partial_lses", &gradients.partial_lses, "partial_lses",
                       Holds::statistics)};
  }

  void enqueue(const Executor& executor) const {
    const auto as_columns = [](const auto& statistics) {
      return parts_as_rows(with_unit_dimension(statistics, 0));
    };
    const TensorRef values = parts_as_rows(outs);
    const TensorRef scores = as_columns(lses);
    const TensorRef grad_out = with_unit_dimension(upstream.result, 1);
    const bool converts = grad_out.type() != outs.type();
    const auto bytes_in = [&](const Slab& some) {
      return 2 * Staging::bytes_for(lses.type(), some.of(scores.extents())) +
             (converts ? Staging::bytes_for(outs.type(), some.of(grad_out.extents())) : 0);
    };
    const auto of_slab = [&](const Slab& slab, Staging& staging) {
      const MutableTensorRef dots = staging.take(lses.type(), slab.of(scores.extents()), scores);
      const MutableTensorRef weights = staging.take(lses.type(), dots.extents(), scores);
      const TensorRef row =
          converts ? staging.converted(outs.type(), slab.of(grad_out)) : slab.of(grad_out);
      SoftmaxBackwardTensors softmax{
          .x = slab.of(scores), .grad_y = slab.of(scores), .weights = weights, .grad_x = dots};
      if (gradients.partial_lses) {
        matmul(executor, slab.of(values), transposed(row), dots, {});
        softmax.grad_y = dots;
        softmax.grad_x = slab.of(as_columns(*gradients.partial_lses));
      }
      if (upstream.further)
        softmax.grad_lse =
            slab.of(with_unit_dimension(with_unit_dimension(*upstream.further, 0), 0));
      detail::enqueue(executor, softmax_backward_rows(name, softmax, {.dim = -2}));
      if (!gradients.partial_outs) return;
      detail::enqueue(executor, slope_map({name}, Activation::none, row, row, weights,
                                          slab.of(parts_as_rows(*gradients.partial_outs))));
    };
    for_each_staged_slab(executor, grid_of(values.extents(), -1, -2), bytes_in, of_slab);
  }

  Upstream upstream = unset();
  MergeGradients gradients = {};
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

void merge_attention_backward(const Executor& executor, const Upstream& upstream,
                              const TensorRef& partial_outs, const TensorRef& partial_lses,
                              const MergeGradients& gradients) {
  run(executor, MergeAttentionBackward{{partial_outs, partial_lses}, upstream, gradients});
}

Descriptions describe_merge_backward() { return describe<MergeAttentionBackward>(); }

}  // namespace quern::detail
