// Keys and values that a table scatters over pages.
#pragma once

#include "core/kernels/attention_problem.hpp"
#include "core/kernels/reduce.hpp"

namespace quern::detail {

/// One head of one sequence, for a `TokenStager`. A page that does not exist has zeros.
template <class T>
struct PagedTokens : Matrix<const T> {
  QUERN_INLINE PagedTokens(const Matrix<const T>& first_page, Index stride, const PageTable& pages,
                           Index sequence)
      : Matrix<const T>(first_page),
        is_packed(stride % pack_width<T> == 0 && has_packed_rows<pack_width<T>>(first_page)),
        stride_(stride),
        pages_(pages),
        sequence_(sequence) {}

  QUERN_INLINE auto starting_at(Index first) const {
    return [this, start = pages_.slots[first]](int steps) -> const T* {
      const RunPlace slot = pages_.slots.after(start, steps);
      const Index page = pages_.number(sequence_, slot.run);
      return pages_.has(page) ? this->data + page * stride_ + slot.place * this->row_stride
                              : nullptr;
    };
  }

  bool is_packed;

 private:
  Index stride_;
  const PageTable& pages_;
  Index sequence_;
};

/// Whether the keys from `begin` to `end` lie in pages that exist. All lanes must make the call.
template <class Backend>
QUERN_INLINE bool has_pages(const PageTable& pages, Index sequence, Index begin, Index end,
                            int lane) {
  const Index last = begin < end ? pages.slots[end - 1].run : -1;
  int missing = 0;
  for (Index page = pages.slots[begin].run + lane; page <= last; page += Backend::subgroup_width) {
    missing |= pages.has(pages.number(sequence, page)) ? 0 : 1;
  }
  return reduce_lanes<Backend>(missing, Add{}, Backend::subgroup_width) == 0;
}

}  // namespace quern::detail
