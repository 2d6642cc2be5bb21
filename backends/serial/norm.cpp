// The norms as their definitions, in long double.
#include <algorithm>
#include <cmath>
#include <optional>

#include "backends/serial/rows.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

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

void reference_layer_norm(const TensorRef& x, const MutableTensorRef& y,
                          const NormOptions& options) {
  layer_norm(only_check, x, y, options);
  normalise(x, y, options, true);
}

void reference_rms_norm(const TensorRef& x, const MutableTensorRef& y, const NormOptions& options) {
  rms_norm(only_check, x, y, options);
  normalise(x, y, options, false);
}

}  // namespace quern::detail
