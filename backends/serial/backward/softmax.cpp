// The gradients of the softmaxes, the cross-entropy and the merge of attentions as their
// definitions, in long double.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/serial/backward/sums.hpp"
#include "backends/serial/dropout.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/indices.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

/// All zeros if no score is above -inf.
Row weights_of(Row scores) {
  Wide largest = std::numeric_limits<double>::lowest();
  for (const Wide score : scores) largest = std::max(largest, score);
  for (Wide& score : scores) score = std::exp(score - largest);
  const Wide sum = sum_of(scores);
  for (Wide& weight : scores) weight = sum == 0 ? 0 : weight / sum;
  return scores;
}

/// From the gradients of the weights, and that of the log-sum-exp, to those of the scores.
Row through_softmax(const Row& weights, Row gradients, Wide grad_lse = 0) {
  const Wide mean = dot_of(weights, gradients) - grad_lse;
  for (std::size_t i = 0; i < weights.size(); ++i)
    gradients[i] = weights[i] == 0 ? 0 : weights[i] * (gradients[i] - mean);
  return gradients;
}

Row through_log_softmax(const Row& weights, Row gradients) {
  if (sum_of(weights) == 0) return weights;
  const Wide sum = sum_of(gradients);
  for (std::size_t i = 0; i < weights.size(); ++i) gradients[i] -= weights[i] * sum;
  return gradients;
}

void differentiate(const TensorRef& grad_y, const TensorRef& x, const SoftmaxGradients& gradients,
                   const SoftmaxOptions& options, bool logarithm) {
  Sums of_x(gradients.x);
  Sums of_bias(gradients.bias);
  const int dim = options.dim;
  for_each_line(x.extents(), dim, [&](const Dims& index) {
    const TensorRef dense = x.with_layout(x.extents(), row_major_strides(x.extents()));
    Row scores = read_line(x, index, dim);
    Row upstream = read_line(grad_y, index, dim);
    const Row bias = line_or(options.bias, 0, x, index, dim);
    const Row mask = line_or(options.mask, 1, x, index, dim);
    for (Index i = 0; i < std::ssize(scores); ++i) {
      const Wide gain =
          dropout_factor(options.dropout, offset_of(dense, index) + i * dense.stride(dim));
      scores[i] = mask[i] == 0 ? minus_infinity : options.scale * scores[i] + bias[i];
      upstream[i] = mask[i] == 0 || gain == 0 ? 0 : gain * upstream[i];
    }
    const Row weights = weights_of(scores);
    const Row terms =
        logarithm ? through_log_softmax(weights, upstream) : through_softmax(weights, upstream);
    of_x.add_line(index, dim, terms, options.scale);
    of_bias.add_line(index, dim, terms);
  });
  store(of_x, of_bias);
}

}  // namespace

void reference_softmax_backward(const TensorRef& grad_y, const TensorRef& x,
                                const SoftmaxGradients& gradients, const SoftmaxOptions& options) {
  softmax_backward(only_check, grad_y, x, gradients, options);
  differentiate(at_least_1d(grad_y), at_least_1d(x), gradients, options, false);
}

void reference_log_softmax_backward(const TensorRef& grad_y, const TensorRef& x,
                                    const SoftmaxGradients& gradients,
                                    const SoftmaxOptions& options) {
  log_softmax_backward(only_check, grad_y, x, gradients, options);
  differentiate(at_least_1d(grad_y), at_least_1d(x), gradients, options, true);
}

void reference_cross_entropy_backward(const TensorRef& grad_losses, const TensorRef& logits,
                                      const TensorRef& targets,
                                      const CrossEntropyGradients& gradients,
                                      const CrossEntropyOptions& options) {
  cross_entropy_backward(only_check, grad_losses, logits, targets, gradients, options);
  if (!gradients.logits || logits.size() == 0) return;
  IndexRange{
      "cross_entropy_backward", {"targets", targets}, logits.extent(-1), options.ignore_index}
      .check();
  Sums of_logits(gradients.logits);
  for_each_index(targets.extents(), [&](const Dims& row) {
    const Index target = integer_at(targets, row);
    const Wide upstream = read_at(grad_losses, row);
    if (target == options.ignore_index || upstream == 0) return;
    const Dims index = concatenated(row, {0});
    Row terms = weights_of(read_line(logits, index, -1));
    terms[target] *= 0;
    terms[target] = -sum_of(terms);
    of_logits.add_line(index, -1, terms, upstream);
  });
  of_logits.store();
}

void reference_merge_attention_backward(const Upstream& upstream, const TensorRef& partial_outs,
                                        const TensorRef& partial_lses,
                                        const MergeGradients& gradients) {
  merge_attention_backward(only_check, upstream, partial_outs, partial_lses, gradients);
  Sums of_outs(gradients.partial_outs);
  Sums of_lses(gradients.partial_lses);
  for_each_line(partial_lses.extents(), 0, [&](const Dims& row) {
    const Row weights = weights_of(read_line(partial_lses, row, 0));
    Dims part = concatenated(row, {0});
    const Row grad_out = read_line(upstream.result, part, -1);
    Row dots;
    for (const Wide weight : weights) {
      dots.push_back(dot_of(grad_out, read_line(partial_outs, part, -1)));
      of_outs.add_line(part, -1, grad_out, weight);
      ++part[0];
    }
    of_lses.add_line(
        row, 0,
        through_softmax(weights, dots, upstream.further ? read_at(*upstream.further, row) : 0));
  });
  store(of_outs, of_lses);
}

}  // namespace quern::detail
