// axpby as its definition, in long double.
#include "backends/serial/elements.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

using namespace serial;

void reference_axpby(double alpha, const TensorRef& x, double beta, const MutableTensorRef& y) {
  axpby(only_check, alpha, x, beta, y);
  for_each_index(y.extents(), [&](const Dims& index) {
    const Index place = offset_of(y, index);
    write(y, place,
          (alpha == 0 ? 0 : alpha * read(x, offset_of(x, index))) +
              (beta == 0 ? 0 : beta * read(y, place)));
  });
}

}  // namespace quern::detail
