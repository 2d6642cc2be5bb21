#include "core/ops/softmax/backward/formula.hpp"
#include "core/ops/softmax/description.hpp"
#include "core/patterns/rows/canonical.hpp"
#include "core/runtime/broadcast_gradients.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

int dim_from_end(const SoftmaxOptions& options, const TensorRef& x) {
  return options.dim < 0 ? options.dim : options.dim - x.rank();
}

template <bool Logarithm>
struct SoftmaxBackward : Softmax<Logarithm> {
  static constexpr const char* name = Logarithm ? "log_softmax_backward" : "softmax_backward";
  using Softmax<Logarithm>::x, Softmax<Logarithm>::options;

  Arguments arguments() {
    Arguments all{{"x", &x},
                  like_result("grad_y", &grad_y, Holds::data_or_float, Use::in_place),
                  {"dim", &options.dim},
                  {"scale", &options.scale},
                  {"bias", &options.bias, Holds::data_or_float},
                  {"mask", &options.mask, Holds::booleans}};
    if (!Logarithm) all.push_back({"dropout", &options.dropout});
    all.append({like_input("grad_x", &gradients.x, "x", Holds::data, Use::in_place),
                like_input("grad_bias", &gradients.bias, "bias", Holds::data_or_float)});
    return all;
  }

  void enqueue(const Executor& executor) const {
    if (x.size() == 0) return set_to_zero(executor, gradients.bias);
    const TensorRef rows = at_least_1d(x);
    const TensorRef index(static_cast<const Index*>(nullptr), x.memory(), rows.extents());
    const auto of_slab = [&](const Slab& slab, const std::array<Gradient, 2>& places) {
      const auto& [grad_x, grad_scores] = places;
      SoftmaxOptions own = options;
      own.bias = slab.of(options.bias);
      own.mask = slab.of(options.mask);
      SoftmaxBackwardTensors tensors{.x = slab.of(rows),
                                     .grad_y = slab.of(at_least_1d(grad_y)),
                                     .grad_scores = grad_x ? grad_scores : std::nullopt,
                                     .grad_x = grad_x ? *grad_x : *grad_scores};
      if (options.dropout.p > 0)
        tensors.index = index.with_layout(tensors.x.extents(), index.strides());
      SoftmaxBackwardProblem problem = softmax_backward_rows(name, tensors, own);
      if (!grad_x) problem.result_factor = 1;
      problem.logarithm = Logarithm;
      problem.first_index = slab.offset_in(index);
      detail::enqueue(executor, problem);
    };
    sum_terms(executor, grid_of(rows.extents(), dim_from_end(options, rows)),
              std::array{Terms(gradients.x, rows.extents(), rows),
                         Terms(gradients.bias, rows.extents(), rows)},
              of_slab);
  }

  TensorRef grad_y = unset();
  SoftmaxGradients gradients = {};
};

}  // namespace

SoftmaxBackwardProblem softmax_backward_rows(std::string_view operation,
                                             const SoftmaxBackwardTensors& tensors,
                                             const SoftmaxOptions& options) {
  const auto& side = tensors.weights ? tensors.weights : tensors.grad_scores;
  return {rows_of<6, 2>(
              operation,
              {&tensors.x, or_null(options.bias), or_null(options.mask), or_null(tensors.index),
               &tensors.grad_y, or_null(tensors.grad_lse), or_null(side), &tensors.grad_x},
              dim_from_end(options, tensors.x)),
          options.scale, options.scale, draw_of(options.dropout), tensors.weights.has_value()};
}

void softmax_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& x,
                      const SoftmaxGradients& gradients, const SoftmaxOptions& options) {
  run(executor, SoftmaxBackward<false>{{x, unset(), options}, grad_y, gradients});
}

void log_softmax_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& x,
                          const SoftmaxGradients& gradients, const SoftmaxOptions& options) {
  run(executor, SoftmaxBackward<true>{{x, unset(), options}, grad_y, gradients});
}

Descriptions describe_softmax_backward() {
  return describe<SoftmaxBackward<false>, SoftmaxBackward<true>>();
}

}  // namespace quern::detail
