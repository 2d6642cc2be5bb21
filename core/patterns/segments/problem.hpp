// The segments pattern: indices name rows of a *table*, and a *list* has a row for each of those
// *entries*. Either the table's rows are copied to the list, or the list's are added to the table.
// The entries that name one row are its *segment*.
#pragma once

#include <span>
#include <string_view>

#include "core/runtime/canonical.hpp"
#include "core/runtime/indices.hpp"

namespace quern::detail {

/// The list's elements as lines that follow its memory, with their offsets in the first row of the
/// table, in the indices and in the list.
struct ListLines {
  static constexpr int tensors = 3;

  Axis<tensors> along;
  IndexMap<tensors> starts;
};

struct Segments {
  double elements() const {
    return static_cast<double>(entries.count) * static_cast<double>(columns.count);
  }

  /// Whether the list is more closely packed from entry to entry than along a row.
  bool has_finest_entries() const {
    return is_finer(entries.axes[0].strides[1], columns.axes[0].strides[1]);
  }

  ListLines lines() const {
    IndexMap<3> all;
    for (const auto& [extent, strides] : std::span(entries.axes, entries.rank))
      append(all, {extent, {0, strides[0], strides[1]}});
    for (const auto& [extent, strides] : std::span(columns.axes, columns.rank))
      append(all, {extent, {strides[0], 0, strides[1]}});
    all = simplified(all);
    return {all.axes[0], without_axis(all, 0)};
  }

  std::string_view operation;
  ElementType type;
  void* table;
  Index rows;  ///< of the table
  Index row_stride;
  void* list;
  Integers indices;
  IndexMap<2> entries;  ///< in the indices and the list
  IndexMap<2> columns;  ///< in the table and the list
  const IndexRange* range;
};

struct Gathering : Segments {};
struct Scattering : Segments {};

/// The extents of the list for these two.
inline Dims list_extents(const Checks& checks, const Named& table, const Named& indices) {
  checks.rank(table, 1);
  checks.rank(indices, 0, max_rank + 1 - table.tensor.rank());
  return concatenated(indices.tensor.extents(), without(table.tensor.extents(), 0));
}

/// No kernel need read the indices to know that none of them names a row of an empty table.
inline void check_has_rows(const Checks& checks, const Named& table, const Named& indices) {
  if (table.tensor.extent(0) > 0 || indices.tensor.size() == 0) return;
  checks.fail(table, " has no rows for ", indices, " to name");
}

/// The arguments must have passed their checks, and `list` must have elements.
inline Segments segments_of(const TensorRef& table, const IndexRange& range,
                            const TensorRef& list) {
  const TensorRef& indices = range.indices.tensor;
  IndexMap<2> entries;
  for (int dim = indices.rank() - 1; dim >= 0; --dim)
    append(entries, {indices.extent(dim), {indices.stride(dim), list.stride(dim)}});
  IndexMap<2> columns;
  for (int dim = -1; dim > -table.rank(); --dim) append(columns, axis_of(dim, table, list));
  return {.operation = range.operation,
          .type = table.type(),
          .table = const_cast<void*>(table.data()),
          .rows = table.extent(0),
          .row_stride = table.stride(0),
          .list = const_cast<void*>(list.data()),
          .indices = {indices.data(), 1, indices.type()},
          .entries = simplified(entries),
          .columns = simplified(columns),
          .range = &range};
}

}  // namespace quern::detail
