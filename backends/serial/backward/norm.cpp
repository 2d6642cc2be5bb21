// The gradients of the norms as their definitions, in long double. They work out the statistics
// again.
#include <cmath>

#include "backends/serial/backward/sums.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

void differentiate(const Upstream& upstream, const TensorRef& x, const NormGradients& gradients,
                   const NormOptions& options, bool centred) {
  Sums of_x(gradients.x);
  Sums of_weight(gradients.weight);
  Sums of_bias(gradients.bias);
  const Index length = x.extent(-1);
  for_each_line(x.extents(), -1, [&](const Dims& index) {
    const Row grad_y = read_line(upstream.result, index, -1);
    const Row residual = line_or(options.residual, 0, x, index, -1);
    Row normalised = read_line(x, index, -1);
    for (Index i = 0; i < length; ++i) normalised[i] += residual[i];
    for (int pass = 0; centred && pass < 2; ++pass) {  // even in long double a mean is rounded
      const Wide mean = mean_of(normalised);
      for (Wide& value : normalised) value -= mean;
    }
    const Wide rstd = 1 / std::sqrt(dot_of(normalised, normalised) / length + options.eps);

    Row weighted = line_or(options.weight, 1, x, index, -1);
    Row weight_terms;
    for (Index i = 0; i < length; ++i) {
      normalised[i] *= rstd;
      weighted[i] *= grad_y[i];
      weight_terms.push_back(grad_y[i] * normalised[i]);
    }
    const Wide shift = centred ? mean_of(weighted) : 0;
    const Wide stretch = dot_of(normalised, weighted) / length;
    Row terms = line_or(upstream.further, 0, x, index, -1);
    for (Index i = 0; i < length; ++i)
      terms[i] += rstd * (weighted[i] - shift - normalised[i] * stretch);
    of_x.add_line(index, -1, terms);
    of_weight.add_line(index, -1, weight_terms);
    of_bias.add_line(index, -1, grad_y);
  });
  store(of_x, of_weight, of_bias);
}

}  // namespace

void reference_layer_norm_backward(const Upstream& upstream, const TensorRef& x,
                                   const NormGradients& gradients, const NormOptions& options) {
  layer_norm_backward(only_check, upstream, x, gradients, options);
  differentiate(upstream, x, gradients, options, true);
}

void reference_rms_norm_backward(const Upstream& upstream, const TensorRef& x,
                                 const NormGradients& gradients, const NormOptions& options) {
  rms_norm_backward(only_check, upstream, x, gradients, options);
  differentiate(upstream, x, gradients, options, false);
}

}  // namespace quern::detail
