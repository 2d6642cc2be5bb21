// The gradients of gather and scatter_add, each of which is the other.
#include "backends/serial/elements.hpp"
#include "core/runtime/indices.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

void reference_gather_backward(const TensorRef& grad_y, const TensorRef& indices,
                               const Gradients& gradients) {
  gather_backward(only_check, grad_y, indices, gradients);
  if (!gradients.x || gradients.x->size() == 0) return;
  IndexRange{"gather_backward", {"indices", indices}, gradients.x->extent(0)}.check();
  serial::tabulate(*gradients.x, [](const Dims& /*index*/) { return 0; });
  reference_scatter_add(grad_y, indices, *gradients.x);
}

void reference_scatter_add_backward(const TensorRef& grad_y, const TensorRef& indices,
                                    const Gradients& gradients) {
  scatter_add_backward(only_check, grad_y, indices, gradients);
  if (!gradients.x || gradients.x->size() == 0) return;
  IndexRange{"scatter_add_backward", {"indices", indices}, grad_y.extent(0)}.check();
  reference_gather(grad_y, indices, *gradients.x);
}

}  // namespace quern::detail
