#include "tests/harness/paged_cache.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace quern::test {
namespace {

Index pages_for(Index keys, Index slots) { return (keys + slots - 1) / slots; }

std::vector<Index> shuffled_numbers(Index count) {
  std::vector<Index> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (Index i = 1; i < count; ++i) std::swap(numbers[i], numbers[random_integer(0, i)]);
  return numbers;
}

Values scattered(const Values& dense, Values table, const std::vector<double>& lengths, Index pages,
                 Index slots) {
  Values pool = filled({pages, dense.extents[1], slots, dense.extents[3]}, not_a_number);
  for (Index position = 0; position < dense.size(); ++position) {
    const Dims i = index_of(position, dense.extents);
    if (i[2] >= static_cast<Index>(lengths[i[0]])) continue;
    const auto page = static_cast<Index>(table.at({i[0], i[2] / slots}));
    pool.at({page, i[1], i[2] % slots, i[3]}) = dense.elements[position];
  }
  return pool;
}

}  // namespace

PagedCache paged(const Values& k, const Values& v, const std::vector<double>& lengths,
                 Index slots) {
  const auto pages_of = [&](double length) { return pages_for(static_cast<Index>(length), slots); };
  Index pages = 1;
  for (const double length : lengths) pages += pages_of(length);
  const std::vector<Index> numbers = shuffled_numbers(pages);
  auto next = numbers.begin();
  const Values table =
      tabulated({lengths.size(), pages_for(k.extents[2], slots)}, [&](const Dims& i) {
        if (i[1] < pages_of(lengths[i[0]])) return static_cast<double>(*next++);
        return i[1] % 2 == 0 ? -1.0 : 0x1p30;
      });
  return {scattered(k, table, lengths, pages, slots),
          scattered(v, table, lengths, pages, slots),
          table,
          {{lengths.size()}, lengths}};
}

PagedCache random_cache(const std::vector<double>& lengths, Index slots, Index key_heads,
                        Index dim) {
  const Dims extents{lengths.size(), key_heads, static_cast<Index>(std::ranges::max(lengths)), dim};
  const Values k = uniform(extents, 2);
  return paged(k, uniform(extents), lengths, slots);
}

}  // namespace quern::test
