// A row is read whole before any of it is written, so an output may be an input.
#pragma once

#include <cmath>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "backends/serial/elements.hpp"

namespace quern::detail::serial {

using Row = std::vector<Wide>;

/// The line of an option that goes with the same line of `x`. An absent one is all `neutral`.
inline Row line_or(const std::optional<TensorRef>& option, Wide neutral, const TensorRef& x,
                   const Dims& index, int dim) {
  if (!option) return Row(x.extent(dim), neutral);
  return read_line(broadcast_to(*option, x.extents()), index, dim);
}

/// Pairwise, as even in long double a running sum of many terms drifts.
// NOLINTNEXTLINE(misc-no-recursion): each level halves the terms
inline Wide sum_of(std::span<const Wide> terms) {
  if (terms.size() <= 64) return std::accumulate(terms.begin(), terms.end(), Wide{0});
  return sum_of(terms.first(terms.size() / 2)) + sum_of(terms.subspan(terms.size() / 2));
}

/// Corrected by the mean of the differences from it, so that a constant row's is exact.
inline Wide mean_of(Row row) {
  const Wide rough = sum_of(row) / row.size();
  if (!std::isfinite(rough)) return rough;
  for (Wide& value : row) value -= rough;
  return rough + sum_of(row) / row.size();
}

}  // namespace quern::detail::serial
