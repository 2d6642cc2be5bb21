#include "tests/property/cases.hpp"

#include <algorithm>
#include <vector>

#include "tests/cases/attention.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/merge.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/schedules.hpp"
#include "tests/harness/draws.hpp"

namespace quern::test {
namespace {

constexpr std::initializer_list<double> specials = {not_a_number, infinity, -infinity, 0};

Index most_elements() { return is_emulated() ? 2000 : 60'000; }
Index most_products() { return is_emulated() ? 300'000 : 3'000'000; }

Dims joined(Dims first, const Dims& second) {
  for (const Index extent : second) first.push_back(extent);
  return first;
}

Dims any_shape(Index least_rank) {
  return any_extents(random_integer(least_rank, once_in(4) ? max_rank : 3), most_elements());
}

ElementType any_integer_type() { return any_of({ElementType::int32, ElementType::int64}); }

DropoutSetup any_dropout() {
  return {any_of({0.1, 0.5, 1.0}), static_cast<std::uint64_t>(random_integer(0, Index{1} << 40)),
          perhaps(2, [] { return double(random_integer(0, 1000)); }), any_integer_type()};
}

Case any_axpby(ElementType type) {
  const Values y = any_values(any_shape(0), specials);
  const bool is_in_place = once_in(8);
  const Values x =
      is_in_place ? y : any_values(once_in(3) ? any_part_of(y.extents) : y.extents, specials);
  const double alpha = any_of({0.0, 1.0, -0.7});
  const Problem problem = axpby_problem(type, alpha, x, any_of({0.0, 1.0, 1.3}), y);
  return {is_in_place ? in_place(problem) : problem, "scalar"};
}

Case any_permutation(ElementType type) {
  const Values x = any_values(any_shape(2), specials);
  Dims order = x.extents;
  for (int dim = 0; dim < order.size(); ++dim) order[dim] = dim;
  order = shuffled(order);
  return {once_in(2) ? transpose_problem(type, x) : permute_problem(type, x, order),
          any_of<std::string_view>({"packed_tiles", "boxes", "scalar"})};
}

Case any_softmax(ElementType type) {
  const Values x = any_values(any_shape(1), specials);
  const std::string_view operation = once_in(3) ? "log_softmax" : "softmax";
  const int rank = x.extents.size();
  SoftmaxSetup setup{.dim = static_cast<int>(once_in(2) ? -1 : random_integer(-rank, rank - 1)),
                     .scale = any_of({1.0, 1.0, 0.125, 9.0})};
  if (once_in(2)) {
    if (once_in(4)) setup.scale = any_of({0.0, -2.0});
    setup.bias = perhaps(2, [&] { return any_values(any_part_of(x.extents), {-infinity}); });
    setup.mask = perhaps(2, [&] { return random_mask(any_part_of(x.extents)); });
    if (operation == "softmax" && once_in(3)) setup.dropout = any_dropout();
    setup.wide_bias = once_in(2);
    setup.wide_output = once_in(3);
  }
  const Problem problem = softmax_problem(operation, type, x, setup);
  return {!setup.wide_output && once_in(5) ? in_place(problem) : problem, any_of(row_schedules)};
}

Case any_norm(ElementType type) {
  const auto statistic = [] {
    return any_of({Statistic::none, Statistic::flat, Statistic::column});
  };
  // A row with an infinity may have that or NaN as its mean.
  const Statistic mean = statistic();
  const Dims shape = any_shape(1);
  const Values x =
      mean == Statistic::none ? any_values(shape, specials) : any_values(shape, {not_a_number, 0});
  const auto factors = [&] {
    return any_values(once_in(4) ? any_part_of(x.extents) : Dims{x.ref().extent(-1)});
  };
  NormSetup setup{.weight = perhaps(2, factors),
                  .bias = perhaps(2, factors),
                  .eps = any_of({1e-5, 0.5}),
                  .residual = perhaps(3, [&] { return any_values(x.extents); }),
                  .mean = mean,
                  .rstd = statistic(),
                  .wide_weight = once_in(4),
                  .wide_bias = once_in(4)};
  setup.sum = setup.residual && once_in(2);
  Problem problem = norm_problem(once_in(2) ? "layer_norm" : "rms_norm", type, x, setup);
  if (once_in(5)) problem = in_place(problem);
  if (setup.sum && once_in(2)) problem = in_place(problem, "sum", "residual");
  return {problem, any_of(row_schedules)};
}

Case any_matmul(ElementType type) {
  const Dims batches = any_extents(once_in(2) ? 0 : random_integer(1, 3), 40);
  Dims sizes;
  do {
    sizes = {any_extent(600), any_extent(600), any_extent(2200)};
  } while (count_of(batches) * count_of(sizes) > most_products() ||
           count_of(batches) * (sizes[0] + sizes[1]) * (sizes[2] + 100) > most_products() / 5);
  const bool a_has_all = once_in(2);
  Dims a_extents = joined(a_has_all ? batches : any_part_of(batches), {sizes[0], sizes[2]});
  Dims b_extents = joined(a_has_all ? any_part_of(batches) : batches, {sizes[2], sizes[1]});
  Dims c = joined(batches, {sizes[0], sizes[1]});
  if (once_in(8)) {  // the other operand is a vector
    (a_has_all ? b_extents : a_extents) = Dims{sizes[2]};
    c = joined(batches, {sizes[a_has_all ? 0 : 1]});
  }
  const Values a = any_values(a_extents, specials);
  const Values b = any_values(b_extents, specials);
  MatmulSetup setup{.precision = once_in(4) ? Precision::tf32 : Precision::full,
                    .wide_output = once_in(5)};
  if (once_in(2)) {
    setup.alpha = any_of({1.0, -0.7, 0.0});
    setup.beta = any_of({0.0, 1.0, 1.3});
    setup.bias = perhaps(2, [&] { return any_values(any_part_of(c)); });
    setup.activation = static_cast<Activation>(random_integer(0, 4));
    setup.wide_bias = once_in(2);
  }
  return {matmul_problem(type, a, b, setup.beta == 0 ? poisoned(c) : any_values(c), setup),
          any_of(matmul_schedules)};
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

Case any_attention(ElementType type) {
  const auto [batches, key_heads, heads, queries, keys, dim, value_dim] = any_attention_shape();
  const Values q = any_values({batches, heads, queries, dim}, specials);
  const Values k = any_values({batches, key_heads, keys, dim}, specials);
  const Values v = any_values({batches, key_heads, keys, value_dim});
  const std::vector<Index> counts = any_lengths(batches, keys);
  const std::vector<double> lengths(counts.begin(), counts.end());
  if (keys > 0 && once_in(3)) {
    const PagedCache cache = paged(k, v, lengths, any_length(70));
    const Index capacity = cache.table.extents[1] * cache.k.extents[2];
    return {paged_problem(type, q, cache, any_attention_setup({batches, heads, queries, capacity})),
            any_of(paged_schedules)};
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
  return {attention_problem(type, of_rank(q, rank), of_rank(k, std::max(rank, 2)),
                            of_rank(v, std::max(rank, 2)), setup),
          any_of(attention_schedules)};
}

Case any_packed_attention(ElementType type) {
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
  return {varlen_problem(type, q, k, v, packing, setup), any_of(attention_schedules)};
}

Case any_merge(ElementType type) {
  const Index parts = any_extent(70);
  const Index dim = any_length(300);
  const Dims rows =
      joined({parts}, any_extents(random_integer(0, 3), 1 + most_elements() / dim / (parts + 1)));
  const Values outs = any_values(joined(rows, {dim}));
  const Values lses = any_values(rows, specials);
  return {merge_problem(type, outs, lses, {.lse = once_in(2), .wide_parts = once_in(2)}), "rows"};
}

Layout any_layout(bool is_input) {
  if (once_in(2)) return is_input && once_in(8) ? broadcast : any_of(all_layouts);
  return {.name = "drawn",
          .order = static_cast<Order>(once_in(2) ? 0 : random_integer(0, 3)),
          .padded = once_in(2),
          .extra_pitch = once_in(2) ? 0 : random_integer(1, 9),
          .shift = once_in(2) ? 0 : random_integer(1, 17),
          .step = once_in(5) ? any_of({-2, -1, 2, 5}) : 1,
          .descending = once_in(6)};
}

}  // namespace

Case any_case() {
  const auto draw = any_of({any_axpby, any_permutation, any_softmax, any_softmax, any_norm,
                            any_matmul, any_matmul, any_attention, any_attention, any_attention,
                            any_packed_attention, any_merge});
  Case drawn = draw(any_of(data_types));
  if (once_in(2)) drawn.schedule = any_schedule;

  // The fastest kernels need tensors that lie alike, which chance would rarely give.
  const Layout common = once_in(2) ? any_of({right, padded, left}) : any_layout(false);
  const Index odds = any_of({1, 4, 1000});
  const std::size_t inputs = drawn.problem.inputs.size();
  for (std::size_t i = 0; i < inputs + drawn.problem.outputs.size(); ++i) {
    drawn.layouts.push_back(once_in(odds) ? any_layout(i < inputs) : common);
  }
  return drawn;
}

}  // namespace quern::test
