// The merge of partial attentions as its definition, in long double.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include <quern/options.hpp>

#include "backends/serial/elements.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {
namespace {

using namespace serial;

void merge_parts(const TensorRef& outs, const TensorRef& lses, const MutableTensorRef& out,
                 const MergeOptions& options) {
  for_each_line(out.extents(), -1, [&](const Dims& start) {
    Dims row{0};  // of a part, whose number comes first
    for (int dim = 0; dim + 1 < start.size(); ++dim) row.push_back(start[dim]);
    const std::vector<Wide> logarithms = read_line(lses, row, 0);
    Wide largest = minus_infinity;
    for (const Wide lse : logarithms) largest = std::max(largest, lse);

    Wide sum = 0;
    std::vector<Wide> totals(out.extent(-1));
    Dims first = row;
    first.push_back(0);
    for (; first[0] < outs.extent(0); ++first[0]) {
      if (logarithms[first[0]] == minus_infinity) continue;
      const Wide weight = std::exp(logarithms[first[0]] - largest);
      const std::vector<Wide> values = read_line(outs, first, -1);
      sum += weight;
      for (std::size_t i = 0; i < totals.size(); ++i) totals[i] += weight * values[i];
    }
    for (Wide& total : totals) total = sum == 0 ? 0 : total / sum;
    write_line(out, start, -1, totals);
    if (options.lse) write(*options.lse, offset_of(*options.lse, row), largest + std::log(sum));
  });
}

}  // namespace

void reference_merge_attention(const TensorRef& partial_outs, const TensorRef& partial_lses,
                               const MutableTensorRef& out, const MergeOptions& options) {
  merge_attention(only_check, partial_outs, partial_lses, out, options);
  merge_parts(partial_outs, partial_lses, out, options);
}

}  // namespace quern::detail
