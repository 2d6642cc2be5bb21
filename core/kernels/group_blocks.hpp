// The queries of all the heads that share a key head are a group: its rows go head by head.
#pragma once

#include "core/kernels/query_blocks.hpp"
#include "core/kernels/runs.hpp"

namespace quern::detail {

/// Some consecutive rows of a group. `head` and `query_row` are those of the first, `queries` is
/// their number, and `low` and `high` are for the sequence's first query.
struct GroupBlock : QueryBlock<Index> {
  QUERN_INLINE Index shift(int row) const { return heads.after({0, query_row}, row).place; }

  QUERN_INLINE Index least_shift(int first, int count) const {
    return wraps(first, count) ? 0 : shift(first);
  }
  QUERN_INLINE Index most_shift(int first, int count) const {
    return wraps(first, count) ? heads.length() - 1 : shift(first) + count - 1;
  }

  template <class Element, class Void>
  QUERN_INLINE RunMatrix<Element> rows_in(const Heads<Void>& tensor, int first) const {
    const RunMatrix<Element> all{QueryBlock::rows_in<Element>(tensor, 0), tensor.head_stride, heads,
                                 query_row};
    return all.from(first, 0);
  }

  const Runs& heads;

 private:
  QUERN_INLINE bool wraps(int first, int count) const {
    return shift(first) + count > heads.length();
  }
};

/// A block's queries, for a `TokenStager`.
template <class T>
struct GroupTokens : RunMatrix<const T> {
  QUERN_INLINE auto starting_at(Index /*zero*/) const {
    return [this](int row) { return this->from(row, 0).data; };
  }

  bool is_packed = has_packed_rows<pack_width<T>>(static_cast<const RunMatrix<const T>&>(*this));
};

}  // namespace quern::detail
