// The queries of all the heads that share a key head are a group: its rows go head by head.
#pragma once

#include "core/ops/attention/query_blocks.hpp"
#include "core/tile/runs.hpp"

namespace quern::detail {

/// Some consecutive rows of a group. `head` and `query_row` are those of the first, `queries` is
/// their number, and `low` and `high` are for the sequence's first query.
template <class Position>
struct GroupBlock : QueryBlock<Position> {
  QUERN_INLINE Position shift(int row) const { return head_runs.after(this->query_row, row).place; }

  QUERN_INLINE Position least_shift(int first, int count) const {
    return shift(first) + count > per_head() ? 0 : shift(first);
  }
  QUERN_INLINE Position most_shift(int first, int count) const {
    return min(shift(first) + count, per_head()) - 1;
  }

  template <class Element, class Void>
  QUERN_INLINE RunMatrix<Element, Position> rows_in(const Heads<Void>& tensor, int first) const {
    const RunMatrix<Element, Position> all{
        QueryBlock<Position>::template rows_in<Element>(tensor, 0), tensor.head_stride, head_runs,
        this->query_row};
    return all.from(first, 0);
  }

  QUERN_INLINE Position per_head() const { return static_cast<Position>(head_runs.length()); }

  const Runs& head_runs;
};

/// A block's queries, for a `TokenStager`.
template <class T, class Position>
struct QueryTokens : RunMatrix<const T, Position> {
  QUERN_INLINE const T* operator[](Position row) const {
    return this->from(static_cast<int>(row), 0).data;
  }

  QUERN_INLINE bool is_packed() const {
    return has_packed_rows<pack_width<T>>(static_cast<const RunMatrix<const T, Position>&>(*this));
  }
};

}  // namespace quern::detail
