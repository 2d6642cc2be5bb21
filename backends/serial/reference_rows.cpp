// The softmaxes and norms as their definitions, in long double. A row is read whole before any of
// it is written, so an output may be an input.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "backends/serial/dropout.hpp"
#include "backends/serial/elements.hpp"
#include "core/ops/norm/operation.hpp"
#include "core/ops/softmax/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

using Row = std::vector<Wide>;

/// The line of an option that goes with the same line of `x`. An absent one is all `neutral`.
Row line_or(const std::optional<TensorRef>& option, Wide neutral, const TensorRef& x,
            const Dims& index, int dim) {
  if (!option) return Row(x.extent(dim), neutral);
  return read_line(broadcast_to(*option, x.extents()), index, dim);
}

/// Pairwise, as even in long double a running sum of many terms drifts.
Wide sum_of(std::span<const Wide> terms) {
  if (terms.size() <= 64) return std::accumulate(terms.begin(), terms.end(), Wide{0});
  return sum_of(terms.first(terms.size() / 2)) + sum_of(terms.subspan(terms.size() / 2));
}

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

/// Corrected by the mean of the differences from it, so that a constant row's is exact.
Wide mean_of(Row row) {
  const Wide rough = sum_of(row) / row.size();
  if (!std::isfinite(rough)) return rough;
  for (Wide& value : row) value -= rough;
  return rough + sum_of(row) / row.size();
}

/// `row` indexes `x`, whose last dimension the statistic may lack.
void write_statistic(const std::optional<MutableTensorRef>& statistic, const Dims& row,
                     Wide value) {
  if (!statistic) return;
  const Dims index(std::ranges::subrange(row.begin(), row.begin() + statistic->rank()));
  write(*statistic, offset_of(*statistic, index), value);
}

void normalise(const TensorRef& x, const MutableTensorRef& y, const NormOptions& options,
               bool centred) {
  Dims rows = x.extents();
  rows[x.rank() - 1] = options.mean || options.rstd ? 1 : std::min<Index>(x.extent(-1), 1);
  for_each_index(rows, [&](const Dims& index) {
    Row row = read_line(x, index, -1);
    const Row residual = line_or(options.residual, 0, x, index, -1);
    const Row weight = line_or(options.weight, 1, x, index, -1);
    const Row bias = line_or(options.bias, 0, x, index, -1);
    for (Index i = 0; i < std::ssize(row); ++i) row[i] += residual[i];
    if (options.sum) write_line(*options.sum, index, -1, row);

    const Wide mean = centred ? mean_of(row) : 0;
    Row squares;
    for (const Wide value : row) squares.push_back((value - mean) * (value - mean));
    const Wide rstd = 1 / std::sqrt(sum_of(squares) / row.size() + options.eps);

    for (Index i = 0; i < std::ssize(row); ++i)
      row[i] = (row[i] - mean) * rstd * weight[i] + bias[i];
    write_line(y, index, -1, row);
    write_statistic(options.mean, index, mean);
    write_statistic(options.rstd, index, rstd);
  });
}

}  // namespace

void reference_softmax(const TensorRef& x, const MutableTensorRef& y,
                       const SoftmaxOptions& options) {
  check_softmax(Memory::host, x, y, options);
  if (x.rank() == 0) return reference_softmax(at_least_1d(x), at_least_1d(y), options);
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

void reference_log_softmax(const TensorRef& x, const MutableTensorRef& y,
                           const SoftmaxOptions& options) {
  check_log_softmax(Memory::host, x, y, options);
  if (x.rank() == 0) return reference_log_softmax(at_least_1d(x), at_least_1d(y), options);
  for_each_line(x.extents(), options.dim, [&](const Dims& index) {
    write_line(y, index, options.dim, log_softmax_at(x, index, options));
  });
}

void reference_layer_norm(const TensorRef& x, const MutableTensorRef& y,
                          const NormOptions& options) {
  check_layer_norm(Memory::host, x, y, options);
  normalise(x, y, options, true);
}

void reference_rms_norm(const TensorRef& x, const MutableTensorRef& y, const NormOptions& options) {
  check_rms_norm(Memory::host, x, y, options);
  normalise(x, y, options, false);
}

}  // namespace quern::detail
