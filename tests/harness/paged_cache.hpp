// Keys and values in pages.
#pragma once

#include <vector>

#include "tests/harness/values.hpp"

namespace quern::test {

struct PagedCache {
  Values k;
  Values v;
  Values table;
  Values lengths;
  ElementType table_type = ElementType::int32;
};

/// The first `lengths` keys of `[batch, key heads, keys, dim]`, in shuffled pages of `slots`. One
/// more page and all unused slots hold NaN, and unused entries of the table name no page.
PagedCache paged(const Values& k, const Values& v, const std::vector<double>& lengths, Index slots);

/// Of random keys and values, with room for the longest.
PagedCache random_cache(const std::vector<double>& lengths, Index slots, Index key_heads = 1,
                        Index dim = 8);

}  // namespace quern::test
