#include "tests/harness/layout.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace quern::test {
namespace {

std::vector<int> fastest_first(Order order, int rank) {
  std::vector<int> dims(rank);
  std::iota(dims.rbegin(), dims.rend(), 0);
  if (order == Order::left) std::reverse(dims.begin(), dims.end());
  if (order == Order::columns && rank >= 2) std::swap(dims[0], dims[1]);
  if (order == Order::heads_inner && rank >= 3) std::swap(dims[1], dims[2]);
  return dims;
}

bool repeats_along(const Values& values, int dim) {
  const Index stride = values.ref().stride(dim);
  for (Index i = 0; i < values.size(); ++i) {
    const bool has_predecessor = i / stride % values.extents[dim] > 0;
    if (has_predecessor && values.elements[i] != values.elements[i - stride]) return false;
  }
  return true;
}

}  // namespace

Placement place(const Values& values, ElementType type, const Layout& layout) {
  const Index pack = pack_bytes / size_of(type);
  Placement placement{.strides = values.extents, .origin = layout.shift};
  Index distance = std::abs(layout.step);
  bool is_line = true;
  for (const int dim : fastest_first(layout.order, values.extents.size())) {
    if (layout.collapsed && repeats_along(values, dim)) {
      placement.strides[dim] = 0;
      continue;
    }
    const Index extent = std::max<Index>(values.extents[dim], 1);
    const bool negative = is_line ? layout.step < 0 : layout.descending;
    placement.strides[dim] = negative ? -distance : distance;
    if (negative) placement.origin += (extent - 1) * distance;
    distance *= extent;
    if (is_line && layout.padded) distance = (distance / pack + 1) * pack + layout.extra_pitch;
    is_line = false;
  }
  placement.span = layout.shift + distance;
  return placement;
}

}  // namespace quern::test
