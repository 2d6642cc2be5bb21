// The elementwise operations as their definitions, in long double.
#include "backends/serial/activations.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

using namespace serial;

void reference_axpby(double alpha, const TensorRef& x, double beta, const MutableTensorRef& y) {
  axpby(only_check, alpha, x, beta, y);
  tabulate(y, [&](const Dims& index) {
    return (alpha == 0 ? 0 : alpha * read_at(x, index)) +
           (beta == 0 ? 0 : beta * read_at(y, index));
  });
}

void reference_copy(const TensorRef& x, const MutableTensorRef& y) {
  copy(only_check, x, y);
  tabulate(y, [&](const Dims& index) { return read_at(x, index); });
}

void reference_activate(const TensorRef& x, const MutableTensorRef& y, Activation activation) {
  activate(only_check, x, y, activation);
  tabulate(y, [&](const Dims& index) { return activated(activation, read_at(x, index)); });
}

void reference_gate(const TensorRef& x, const TensorRef& g, const MutableTensorRef& y,
                    Activation activation) {
  gate(only_check, x, g, y, activation);
  tabulate(y, [&](const Dims& index) {
    return read_at(x, index) * activated(activation, read_at(g, index));
  });
}

}  // namespace quern::detail
