// The gradients of matmul as their definitions, in long double.
#include <algorithm>

#include "backends/serial/activations.hpp"
#include "backends/serial/backward/sums.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

using namespace serial;

void reference_matmul_backward(const TensorRef& grad_c, const TensorRef& a, const TensorRef& b,
                               const MatmulGradients& gradients, const MatmulOptions& options) {
  matmul_backward(only_check, grad_c, a, b, gradients, options);
  Sums of_a(gradients.a);
  Sums of_b(gradients.b);
  Sums of_bias(gradients.bias);
  Sums of_c(gradients.c);
  const int batch_rank = std::max({a.rank(), b.rank(), 2}) - 2;
  const int b_depth = b.rank() > 1 ? -2 : -1;
  for_each_index(grad_c.extents(), [&](const Dims& index) {
    const Wide z = options.preactivation ? read_at(*options.preactivation, index) : 0;
    const Wide dz = through(options.activation, z, read_at(grad_c, index));
    of_bias.add(index, dz);
    if (options.beta != 0) of_c.add(index, options.beta * dz);
    if (options.alpha == 0) return;
    const Dims batch(std::ranges::subrange(index.begin(), index.begin() + batch_rank));
    const Dims row = a.rank() > 1 ? concatenated(batch, {index[batch_rank], 0}) : Dims{0};
    const Dims col = b.rank() > 1 ? concatenated(batch, {0, index[index.size() - 1]}) : Dims{0};
    of_a.add_line(row, -1, read_line(b, col, b_depth), options.alpha * dz);
    of_b.add_line(col, b_depth, read_line(a, row, -1), options.alpha * dz);
  });
  store(of_a, of_b, of_bias, of_c);
}

}  // namespace quern::detail
