// gather and scatter_add as their definitions, in long double.
#include <map>
#include <vector>

#include "backends/serial/rows.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/indices.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

using namespace serial;

void reference_gather(const TensorRef& x, const TensorRef& indices, const MutableTensorRef& y) {
  gather(only_check, x, indices, y);
  if (y.size() == 0) return;
  IndexRange{"gather", {"indices", indices}, x.extent(0)}.check();
  for_each_index(indices.extents(), [&](const Dims& entry) {
    const Dims row{integer_at(indices, entry)};
    for_each_index(without(x.extents(), 0), [&](const Dims& place) {
      write(y, offset_of(y, concatenated(entry, place)), read_at(x, concatenated(row, place)));
    });
  });
}

void reference_scatter_add(const TensorRef& x, const TensorRef& indices,
                           const MutableTensorRef& y) {
  scatter_add(only_check, x, indices, y);
  if (y.size() == 0) return;
  IndexRange{"scatter_add", {"indices", indices}, y.extent(0)}.check();
  std::map<Index, std::vector<Dims>> entries;
  for_each_index(indices.extents(),
                 [&](const Dims& entry) { entries[integer_at(indices, entry)].push_back(entry); });
  for (const auto& of_row : entries) {
    for_each_index(without(y.extents(), 0), [&](const Dims& place) {
      const Index target = offset_of(y, concatenated({of_row.first}, place));
      Row terms{read(y, target)};
      for (const Dims& entry : of_row.second)
        terms.push_back(read_at(x, concatenated(entry, place)));
      write(y, target, sum_of(terms));
    });
  }
}

}  // namespace quern::detail
