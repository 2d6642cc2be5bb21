// The reductions as their definitions, in long double.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "backends/serial/rows.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

/// Of the first NaN, or else of the first largest element.
Index place_of_largest(const Row& row) {
  const auto nan = std::ranges::find_if(row, [](Wide value) { return std::isnan(value); });
  return (nan != row.end() ? nan : std::ranges::max_element(row)) - row.begin();
}

void write_integer(const MutableTensorRef& tensor, Index offset, Index value) {
  if (tensor.type() == ElementType::int32) {
    static_cast<std::int32_t*>(tensor.data())[offset] = static_cast<std::int32_t>(value);
  } else {
    static_cast<std::int64_t*>(tensor.data())[offset] = value;
  }
}

}  // namespace

void reference_reduce(Reduction reduction, const TensorRef& x, const MutableTensorRef& y,
                      const ReduceOptions& options) {
  reduce(only_check, reduction, x, y, options);
  const TensorRef rows = at_least_1d(x);
  const int dim = options.dim < 0 ? options.dim + rows.rank() : options.dim;
  Dims starts = rows.extents();
  starts[dim] = 1;
  for_each_index(starts, [&](const Dims& index) {
    const Row row = read_line(rows, index, dim);
    const Index place = offset_of(y, y.rank() == rows.rank() ? index : without(index, dim));
    switch (reduction) {
      case Reduction::sum:
        return write(y, place, sum_of(row));
      case Reduction::mean:
        return write(y, place, sum_of(row) / static_cast<Wide>(row.size()));
      case Reduction::max:
        return write(y, place, row[place_of_largest(row)]);
      default:
        return write_integer(y, place, place_of_largest(row));
    }
  });
}

}  // namespace quern::detail
