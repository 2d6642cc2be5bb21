// Matmul as its definition, in long double.

#include <algorithm>

#include <quern/options.hpp>

#include "backends/serial/activations.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

void multiply(const TensorRef& a, const TensorRef& b, const MutableTensorRef& c,
              const MatmulOptions& options) {
  if (c.size() == 0) return;
  const bool has_rows = a.rank() > 1;
  const bool has_cols = b.rank() > 1;
  const Index rows = has_rows ? a.extent(-2) : 1;
  const Index cols = has_cols ? b.extent(-1) : 1;
  const Index depth = options.alpha == 0 ? 0 : a.extent(-1);
  const int batch_rank = std::max({a.rank(), b.rank(), 2}) - 2;
  const Dims batches(std::ranges::subrange(c.extents().begin(), c.extents().begin() + batch_rank));

  for_each_index(batches, [&](const Dims& batch) {
    Dims corner = batch;
    corner.push_back(0);
    corner.push_back(0);
    const LineCopies left(a, offset_of(a, corner), {rows, has_rows ? a.stride(-2) : 0},
                          {depth, a.stride(-1)});
    const LineCopies right(b, offset_of(b, corner), {cols, has_cols ? b.stride(-1) : 0},
                           {depth, b.stride(has_cols ? -2 : -1)});
    for_each_index({rows, cols}, [&](const Dims& element) {
      Dims index = batch;
      if (has_rows) index.push_back(element[0]);
      if (has_cols) index.push_back(element[1]);
      const Index place = offset_of(c, index);
      Wide value = options.alpha * dot(left[element[0]], right[element[1]]);
      if (options.beta != 0) value += options.beta * read(c, place);
      if (options.bias) value += read(*options.bias, offset_of(*options.bias, index));
      if (const auto& kept = options.preactivation) write(*kept, offset_of(*kept, index), value);
      write(c, place, activated(options.activation, value));
    });
  });
}

}  // namespace

void reference_matmul(const TensorRef& a, const TensorRef& b, const MutableTensorRef& c,
                      const MatmulOptions& options) {
  matmul(only_check, a, b, c, options);
  multiply(a, b, c, options);
}

}  // namespace quern::detail
