// Paged attention as its definition: attention over a copy of each sequence's keys, in order.
#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

#include "backends/serial/attention.hpp"
#include "backends/serial/elements.hpp"

namespace quern::detail::serial {

/// The page of each of a sequence's keys, up to its length or to the first that has none.
inline std::vector<Index> pages_of_keys(const TensorRef& pages, const TensorRef& table,
                                        Index sequence, Index length) {
  const Index slots = pages.extent(2);
  std::vector<Index> numbers;
  for (Index key = 0; key < std::min(length, table.extent(-1) * slots); ++key) {
    const Index page = integer_at(table, {sequence, key / slots});
    if (page < 0 || page >= pages.extent(0)) break;
    numbers.push_back(page);
  }
  return numbers;
}

/// As `[keys, key heads, dim]`.
inline std::vector<double> gathered(const TensorRef& pages, const std::vector<Index>& numbers) {
  std::vector<double> elements;
  for_each_index({numbers.size(), pages.extent(1), pages.extent(3)}, [&](const Dims& i) {
    const Dims place{numbers[i[0]], i[1], i[0] % pages.extent(2), i[2]};
    elements.push_back(static_cast<double>(read(pages, offset_of(pages, place))));
  });
  return elements;
}

inline void attend_pages(const TensorRef& q, const TensorRef& k_pages, const TensorRef& v_pages,
                         const TensorRef& table, const TensorRef& lengths,
                         const MutableTensorRef& out, AttentionOptions options) {
  if (out.size() == 0) return;
  options.kv_lengths = lengths;
  // Dropout counts all the keys that there is room for, but only the gathered ones are read.
  const auto as_heads = [&](const std::vector<double>& elements, const TensorRef& pages) {
    const Index heads = pages.extent(1);
    const Index dim = pages.extent(3);
    return TensorRef(elements.data(), Memory::host,
                     {heads, table.extent(-1) * pages.extent(2), dim}, {dim, heads * dim, 1});
  };
  for (Index batch = 0; batch < (out.rank() > 3 ? out.extent(0) : 1); ++batch) {
    const auto numbers = pages_of_keys(k_pages, table, batch, integer_at(lengths, {batch}));
    const std::vector<double> k = gathered(k_pages, numbers);
    const std::vector<double> v = gathered(v_pages, numbers);
    // A missing page leaves fewer keys than the length, which makes that a bad one.
    Attention(q, as_heads(k, k_pages), as_heads(v, v_pages), out, options)
        .run(batch, batch, {0, q.extent(-2)}, {0, std::ssize(numbers)});
  }
}

}  // namespace quern::detail::serial
