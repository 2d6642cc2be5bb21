// Keys and values that a table scatters over pages.
#pragma once

#include "core/ops/attention/problem.hpp"
#include "core/tile/reduce.hpp"

namespace quern::detail {

/// The keys or values of one head of one sequence, for a `TokenStager`. With a table the matrix is
/// the first page's, and a page that does not exist has zeros.
template <class T, class Position>
struct KeyTokens : Matrix<const T> {
  QUERN_INLINE const T* operator[](Position key) const {
    if (!pages) return this->data + key * this->row_stride;
    const RunPlace<Position> slot = pages.slots[key];
    const Index page = pages.number(sequence, slot.run);
    return pages.has(page) ? this->data + page * page_stride + slot.place * this->row_stride
                           : nullptr;
  }

  QUERN_INLINE bool is_packed() const {
    return page_stride % pack_width<T> == 0 &&
           has_packed_rows<pack_width<T>>(static_cast<const Matrix<const T>&>(*this));
  }

  Index page_stride;
  const PageTable& pages;
  Position sequence;
};

/// Whether the keys from `begin` to `end` lie in pages that exist. All lanes must make the call.
template <class Backend, class Position>
QUERN_INLINE bool has_pages(const PageTable& pages, Position sequence, Position begin, Position end,
                            int lane) {
  const Position last = begin < end ? pages.slots[end - 1].run : -1;
  int missing = 0;
  QUERN_UNROLL_BY(1)
  for (Position page = pages.slots[begin].run + lane; page <= last;
       page += Backend::subgroup_width) {
    missing |= pages.has(pages.number(sequence, page)) ? 0 : 1;
  }
  return reduce_lanes<Backend>(missing, Add{}, Backend::subgroup_width) == 0;
}

}  // namespace quern::detail
