// The gradients of the activations and the gate as their definitions, in long double.
#include "backends/serial/activations.hpp"
#include "backends/serial/backward/sums.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

using namespace serial;

void reference_activate_backward(const TensorRef& grad_y, const TensorRef& x,
                                 const Gradients& gradients, Activation activation) {
  activate_backward(only_check, grad_y, x, gradients, activation);
  if (!gradients.x) return;
  tabulate(*gradients.x, [&](const Dims& index) {
    return through(activation, read_at(x, index), read_at(grad_y, index));
  });
}

void reference_gate_backward(const TensorRef& grad_y, const TensorRef& x, const TensorRef& g,
                             const GateGradients& gradients, Activation activation) {
  gate_backward(only_check, grad_y, x, g, gradients, activation);
  Sums of_x(gradients.x);
  Sums of_g(gradients.g);
  for_each_index(x.extents(), [&](const Dims& index) {
    const Wide upstream = read_at(grad_y, index);
    of_x.add(index, upstream * activated(activation, read_at(g, index)));
    of_g.add(index, through(activation, read_at(g, index), upstream * read_at(x, index)));
  });
  store(of_x, of_g);
}

}  // namespace quern::detail
