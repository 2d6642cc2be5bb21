#include "tests/cases/attention.hpp"

#include <algorithm>
#include <vector>

#include "tests/harness/case.hpp"
#include "tests/harness/draws.hpp"

namespace quern::test {
namespace {

Problem attention_sample(const Sample& sample, bool has_options) {
  const ElementType type = sample.type;
  const auto setup_for = [&](const Dims& scores) {
    const AttentionSetup setup{.causal = Causal::bottom_right, .lse = has_options};
    return has_options ? with_general_options(setup, scores) : setup;
  };
  if (sample.operation == "attention_varlen") {
    return varlen_problem(
        type, uniform({45, 2, 11}, 2), uniform({141, 2, 11}, 2), uniform({141, 2, 13}),
        {.queries = {0, 35, 36, 45}, .keys = {0, 9, 10, 141}}, setup_for({2, 141}));
  }
  if (sample.operation == "attention_paged") {
    return paged_problem(type, uniform({3, 4, 5, 11}, 2), random_cache({141, 2, 70}, 6, 2, 11),
                         setup_for({4, 5, 144}));
  }
  return attention_problem(type, uniform({2, 35, 11}, 2), uniform({2, 141, 11}, 2),
                           uniform({2, 141, 13}), setup_for({35, 141}));
}

struct AttentionShape {
  Index batches;
  Index key_heads;
  Index heads;
  Index queries;
  Index keys;
  Index dim;
  Index value_dim;
};

AttentionShape any_attention_shape() {
  for (;;) {
    AttentionShape shape{.batches = any_length(9),
                         .key_heads = any_length(3),
                         .heads = any_length(9),
                         .queries = any_extent(300),
                         .keys = any_extent(1200),
                         .dim = any_length(300),
                         .value_dim = 0};
    shape.heads *= shape.key_heads;
    shape.value_dim = once_in(4) ? any_length(300) : shape.dim;
    const Index rows = shape.batches * shape.heads * std::max<Index>(shape.queries, 2);
    if (rows * (shape.keys + 16) * (shape.dim + shape.value_dim + 16) <= most_products())
      return shape;
  }
}

/// A bias and a mask broadcast to `terms`.
AttentionSetup any_attention_setup(const Dims& terms) {
  const auto reach = [] { return any_extent(200); };
  AttentionSetup setup{.scale = perhaps(4,
                                        [] {
                                          return any_of({0.05, 1.0, -0.3, 0.0});
                                        }),
                       .causal = any_of(causalities),
                       .window = {perhaps(4, reach), perhaps(6, reach)},
                       .lse = once_in(2),
                       .precision = once_in(6) ? Precision::tf32 : Precision::full,
                       .length_type = any_integer_type()};
  if (once_in(2)) return setup;
  if (once_in(4)) setup.softcap = 2.5;
  setup.bias = perhaps(2, [&] { return any_values(any_part_of(terms), {-infinity}); });
  setup.mask = perhaps(2, [&] { return random_mask(any_part_of(terms)); });
  if (once_in(4)) setup.dropout = any_dropout();
  setup.wide_bias = once_in(3);
  return setup;
}

std::vector<Index> any_lengths(Index count, Index most) {
  std::vector<Index> lengths(count);
  for (Index& length : lengths) length = once_in(3) ? most : random_integer(0, most);
  return lengths;
}

Problem any_attention(std::string_view operation, ElementType type) {
  const auto [batches, key_heads, heads, queries, keys, dim, value_dim] = any_attention_shape();
  const Values q = any_values({batches, heads, queries, dim}, specials);
  const Values k = any_values({batches, key_heads, keys, dim}, specials);
  const Values v = any_values({batches, key_heads, keys, value_dim});
  const std::vector<Index> counts = any_lengths(batches, keys);
  const std::vector<double> lengths(counts.begin(), counts.end());
  if (keys > 0 && operation == "attention_paged") {
    const PagedCache cache = paged(k, v, lengths, any_length(70));
    const Index capacity = cache.table.extents[1] * cache.k.extents[2];
    return paged_problem(type, q, cache, any_attention_setup({batches, heads, queries, capacity}));
  }

  // Leading dimensions of 1 may be left out.
  const int fewest = batches > 1 ? 4 : heads > 1 ? 3 : queries == 1 ? 1 : 2;
  const auto rank = static_cast<int>(random_integer(fewest, 4));
  const auto last = [](const Dims& extents, int count) -> Dims {
    return std::ranges::subrange(extents.end() - count, extents.end());
  };
  const auto of_rank = [&](const Values& values, int count) {
    return Values{last(values.extents, count), values.elements};
  };
  AttentionSetup setup = any_attention_setup(last({batches, heads, queries, keys}, rank));
  if (once_in(3)) setup.kv_lengths = Values{{batches}, lengths};
  return attention_problem(type, of_rank(q, rank), of_rank(k, std::max(rank, 2)),
                           of_rank(v, std::max(rank, 2)), setup);
}

Problem any_packed_attention(std::string_view /*operation*/, ElementType type) {
  const auto [batches, key_heads, heads, queries, keys, dim, value_dim] = any_attention_shape();
  const auto offsets = [](Index count, Index most) {
    const Index first = once_in(4) ? 3 : 0;
    return offsets_for(any_lengths(count, most), first);
  };
  const Packing packing{offsets(batches, queries), offsets(batches, keys), any_integer_type(),
                        any_integer_type()};
  const auto key_tokens = static_cast<Index>(packing.keys.back());
  const Values q = any_values({static_cast<Index>(packing.queries.back()), heads, dim}, specials);
  const Values k = any_values({key_tokens, key_heads, dim}, specials);
  const Values v = any_values({key_tokens, key_heads, value_dim});
  AttentionSetup setup = any_attention_setup({heads, key_tokens});
  if (once_in(4)) {
    setup.kv_lengths = tabulated({batches}, [&](const Dims& i) {
      const double length = packing.keys[i[0] + 1] - packing.keys[i[0]];
      return static_cast<double>(random_integer(0, static_cast<Index>(length)));
    });
  }
  return varlen_problem(type, q, k, v, packing, setup);
}

std::vector<std::string_view> every_schedule() {
  std::vector<std::string_view> all = list_of(attention_schedules);
  all.insert(all.end(), split_block_schedules.begin(), split_block_schedules.end());
  return all;
}

const Entry dense({.name = "attention",
                   .schedules = every_schedule(),
                   .problem = attention_sample,
                   .draw = any_attention,
                   .draws = 4});
const Entry packed({.name = "attention_varlen",
                    .schedules = every_schedule(),
                    .problem = attention_sample,
                    .draw = any_packed_attention,
                    .draws = 2});
const Entry in_pages({.name = "attention_paged",
                      .schedules = list_of(paged_schedules),
                      .problem = attention_sample,
                      .draw = any_attention,
                      .draws = 2});

}  // namespace
}  // namespace quern::test
