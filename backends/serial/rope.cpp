// The rotary position embedding as its definition, in long double.
#include <cmath>

#include "backends/serial/rows.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

void rotate(const TensorRef& x, const TensorRef& positions, const MutableTensorRef& y,
            const RopeOptions& options, int direction) {
  const Index dim = x.extent(-1);
  const Index pairs = options.frequencies ? options.frequencies->extent(0) : dim / 2;
  for_each_line(x.extents(), -1, [&](const Dims& index) {
    const Wide position = direction * static_cast<Wide>(integer_at(positions, without_last(index)));
    Row row = read_line(x, index, -1);
    for (Index i = 0; i < pairs; ++i) {
      const Wide frequency = options.frequencies ? read_at(*options.frequencies, {i})
                                                 : std::pow(Wide{options.base}, Wide{-2} * i / dim);
      const Wide cos = std::cos(position * frequency);
      const Wide sin = std::sin(position * frequency);
      Wide& first = row[options.interleaved ? 2 * i : i];
      Wide& second = row[options.interleaved ? 2 * i + 1 : pairs + i];
      const Wide turned = first * cos - second * sin;
      second = second * cos + first * sin;
      first = turned;
    }
    write_line(y, index, -1, row);
  });
}

}  // namespace

void reference_rope(const TensorRef& x, const TensorRef& positions, const MutableTensorRef& y,
                    const RopeOptions& options) {
  rope(only_check, x, positions, y, options);
  rotate(x, positions, y, options, 1);
}

void reference_rope_backward(const TensorRef& grad_y, const TensorRef& positions,
                             const Gradients& gradients, const RopeOptions& options) {
  rope_backward(only_check, grad_y, positions, gradients, options);
  if (gradients.x) rotate(grad_y, positions, *gradients.x, options, -1);
}

}  // namespace quern::detail
