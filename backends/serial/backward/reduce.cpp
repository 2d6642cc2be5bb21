// The gradients of the reductions as their definitions, in long double.
#include <algorithm>
#include <cmath>

#include "backends/serial/rows.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

/// Each row is its upstream gradient times `shares(index, of_row)`, where `of_row(tensor)` reads
/// its element of a reduced one.
template <class Shares>
void spread_over_rows(const TensorRef& grad_y, const Gradient& gradient, int dim,
                      const Shares& shares) {
  if (!gradient) return;
  const MutableTensorRef rows = at_least_1d(*gradient);
  if (dim < 0) dim += rows.rank();
  for_each_line(rows.extents(), dim, [&](const Dims& index) {
    const auto of_row = [&](const TensorRef& reduced) {
      return read_at(reduced, reduced.rank() == rows.rank() ? index : without(index, dim));
    };
    Row row = shares(index, of_row);
    for (Wide& share : row) share = share == 0 ? 0 : share * of_row(grad_y);
    write_line(rows, index, dim, row);
  });
}

void spread_evenly(const TensorRef& grad_y, const Gradient& gradient, int dim, bool divides) {
  spread_over_rows(grad_y, gradient, dim, [&](const Dims& /*index*/, const auto& /*of_row*/) {
    const Index length = at_least_1d(*gradient).extent(dim);
    return Row(length, divides ? 1 / static_cast<Wide>(length) : 1);
  });
}

}  // namespace

void reference_sum_backward(const TensorRef& grad_y, const Gradients& gradients,
                            const ReduceOptions& options) {
  sum_backward(only_check, grad_y, gradients, options);
  spread_evenly(grad_y, gradients.x, options.dim, false);
}

void reference_mean_backward(const TensorRef& grad_y, const Gradients& gradients,
                             const ReduceOptions& options) {
  mean_backward(only_check, grad_y, gradients, options);
  spread_evenly(grad_y, gradients.x, options.dim, true);
}

void reference_max_backward(const TensorRef& grad_y, const TensorRef& x, const TensorRef& y,
                            const Gradients& gradients, const ReduceOptions& options) {
  max_backward(only_check, grad_y, x, y, gradients, options);
  spread_over_rows(grad_y, gradients.x, options.dim, [&](const Dims& index, const auto& of_row) {
    Row row = read_line(at_least_1d(x), index, options.dim);
    for (Wide& value : row) value = value == of_row(y) || std::isnan(value) ? 1 : 0;
    const Wide ties = std::max<Wide>(sum_of(row), 1);
    for (Wide& value : row) value /= ties;
    return row;
  });
}

}  // namespace quern::detail
