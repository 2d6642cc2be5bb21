#include "core/ops/norm/backward/formula.hpp"
#include "core/ops/norm/description.hpp"
#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/broadcast_gradients.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

template <bool Centred>
struct NormBackward : Norm<Centred> {
  static constexpr const char* name = Centred ? "layer_norm_backward" : "rms_norm_backward";
  using Norm<Centred>::x, Norm<Centred>::options;

  Arguments arguments() {
    Arguments all{{"x", &x},
                  like_result("grad_y", &upstream.result, Holds::data, Use::in_place),
                  {"weight", &options.weight, Holds::data_or_float},
                  {"bias", &options.bias, Holds::data_or_float},
                  {"eps", &options.eps},
                  {"residual", &options.residual},
                  like_result("grad_sum", &upstream.further, Holds::data, Use::in_place)};
    if (Centred) all.push_back(like_result("mean", &mean, Holds::statistics, Use::column));
    all.append({like_result("rstd", &rstd, Holds::statistics, Use::column),
                like_input("grad_x", &gradients.x, "x", Holds::data, Use::in_place),
                like_input("grad_weight", &gradients.weight, "weight", Holds::data_or_float),
                like_input("grad_bias", &gradients.bias, "bias", Holds::data_or_float)});
    return all;
  }

  void check(const Checks& checks, const Dims& extents) const {
    Norm<Centred>::check(checks, extents);
    if (Centred) checks.saved("mean", mean);
    checks.saved("rstd", rstd);
  }

  /// A gradient with an element for each position in a row comes from the pass for that of `x`.
  void enqueue(const Executor& executor) const {
    if (x.size() == 0) {
      set_to_zero(executor, gradients.weight);
      return set_to_zero(executor, gradients.bias);
    }
    const Total of_weight = total_for(gradients.weight);
    const Total of_bias = total_for(gradients.bias);
    if (gradients.bias && of_bias.data == nullptr)
      sum_to(executor, upstream.result, *gradients.bias);
    if (gradients.weight && of_weight.data == nullptr) {
      sum_terms(executor, grid_of(x.extents(), -1), {gradients.weight, x.extents(), x},
                [&](const Slab& slab, const MutableTensorRef& terms) {
                  NormBackwardProblem problem = rows_in(slab, std::nullopt, terms);
                  problem.gives_terms = true;
                  detail::enqueue(executor, problem);
                });
    }
    if (!gradients.x) return;
    NormBackwardProblem problem = rows_in(Slab(), upstream.further, *gradients.x);
    problem.total[NormBackwardProblem::grad_weight] = of_weight;
    problem.total[NormBackwardProblem::grad_bias] = of_bias;
    detail::enqueue(executor, problem);
  }

  Total total_for(const Gradient& gradient) const {
    const Index length = x.extent(-1);
    if (!gradients.x || !gradient || gradient->size() != length ||
        extent_from_end(*gradient, -1) != length)
      return {};
    return {gradient->data(), gradient->type(), stride_from_end(*gradient, -1)};
  }

  NormBackwardProblem rows_in(const Slab& slab, const std::optional<TensorRef>& grad_sum,
                              const TensorRef& result) const {
    const TensorRef input = slab.of(x);
    const TensorRef grad_y = slab.of(upstream.result);
    const std::optional<TensorRef> residual = slab.of(options.residual);
    const std::optional<TensorRef> weight = slab.of(options.weight);
    const std::optional<TensorRef> means = slab.of(as_column(mean, x.rank()));
    const std::optional<TensorRef> rstds = slab.of(as_column(rstd, x.rank()));
    return {{rows_of<7, 1>(name,
                           {&input, or_null(residual), or_null(weight), &grad_y, or_null(grad_sum),
                            or_null(means), or_null(rstds), &result},
                           -1),
             {}}};
  }

  Upstream upstream = unset();
  std::optional<TensorRef> mean = std::nullopt;
  std::optional<TensorRef> rstd = std::nullopt;
  NormGradients gradients = {};
};

template <bool Centred>
void norm_backward(const Executor& executor, const Upstream& upstream, const TensorRef& x,
                   const NormGradients& gradients, NormOptions options) {
  options.sum.reset();
  run(executor, NormBackward<Centred>{
                    {x, unset(), options}, upstream, options.mean, options.rstd, gradients});
}

}  // namespace

void layer_norm_backward(const Executor& executor, const Upstream& upstream, const TensorRef& x,
                         const NormGradients& gradients, const NormOptions& options) {
  norm_backward<true>(executor, upstream, x, gradients, options);
}

void rms_norm_backward(const Executor& executor, const Upstream& upstream, const TensorRef& x,
                       const NormGradients& gradients, const NormOptions& options) {
  norm_backward<false>(executor, upstream, x, gradients, options);
}

Descriptions describe_norm_backward() {
  return describe<NormBackward<true>, NormBackward<false>>();
}

}  // namespace quern::detail
