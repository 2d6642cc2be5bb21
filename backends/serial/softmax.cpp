// The softmaxes and the cross-entropy as their definitions, in long double.
#include <algorithm>
#include <cmath>

#include "backends/serial/dropout.hpp"
#include "backends/serial/rows.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/indices.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

Row log_softmax_at(const TensorRef& x, const Dims& index, const SoftmaxOptions& options) {
  Row row = read_line(x, index, options.dim);
  const Row bias = line_or(options.bias, 0, x, index, options.dim);
  const Row mask = line_or(options.mask, 1, x, index, options.dim);
  for (Index i = 0; i < std::ssize(row); ++i) {
    row[i] = mask[i] == 0 ? minus_infinity : options.scale * row[i] + bias[i];
  }
  if (std::ranges::find(mask, 1) == mask.end()) return row;

  // The largest weight is 1, beside which the others might be lost.
  const auto peak = std::ranges::max_element(row);
  const Wide largest = *peak;
  Row weights;
  for (const Wide score : row) weights.push_back(std::exp(score - largest));
  weights[peak - row.begin()] -= 1;
  const Wide log_sum = std::log1p(sum_of(weights));
  for (Wide& score : row) score = (score - largest) - log_sum;
  return row;
}

void softmax_of_lines(const TensorRef& x, const MutableTensorRef& y,
                      const SoftmaxOptions& options) {
  if (x.size() == 0) return;
  const TensorRef dense = x.with_layout(x.extents(), row_major_strides(x.extents()));
  for_each_line(x.extents(), options.dim, [&](const Dims& index) {
    Row row = log_softmax_at(x, index, options);
    Index position = offset_of(dense, index);
    for (Wide& value : row) {
      value = std::exp(value) * dropout_factor(options.dropout, position);
      position += dense.stride(options.dim);
    }
    write_line(y, index, options.dim, row);
  });
}

void log_softmax_of_lines(const TensorRef& x, const MutableTensorRef& y,
                          const SoftmaxOptions& options) {
  for_each_line(x.extents(), options.dim, [&](const Dims& index) {
    write_line(y, index, options.dim, log_softmax_at(x, index, options));
  });
}

}  // namespace

void reference_softmax(const TensorRef& x, const MutableTensorRef& y,
                       const SoftmaxOptions& options) {
  softmax(only_check, x, y, options);
  softmax_of_lines(at_least_1d(x), at_least_1d(y), options);
}

void reference_log_softmax(const TensorRef& x, const MutableTensorRef& y,
                           const SoftmaxOptions& options) {
  log_softmax(only_check, x, y, options);
  log_softmax_of_lines(at_least_1d(x), at_least_1d(y), options);
}

void reference_cross_entropy(const TensorRef& logits, const TensorRef& targets,
                             const MutableTensorRef& losses, const CrossEntropyOptions& options) {
  cross_entropy(only_check, logits, targets, losses, options);
  IndexRange{"cross_entropy", {"targets", targets}, logits.extent(-1), options.ignore_index}
      .check();
  tabulate(losses, [&](const Dims& index) -> Wide {
    const Index target = integer_at(targets, index);
    if (target == options.ignore_index) return 0;
    return 0 - log_softmax_at(logits, concatenated(index, {0}), {})[target];
  });
}

}  // namespace quern::detail
