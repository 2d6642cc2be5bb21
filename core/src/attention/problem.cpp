#include "core/src/attention/problem.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "core/src/canonical.hpp"
#include "core/src/checks.hpp"
#include "core/src/dispatch.hpp"
#include "core/src/dropout.hpp"

namespace quern::detail {
namespace {

/// Where `q`, `k`, `v` and `out` have their heads and their tokens, counted from the last as -1.
struct Order {
  int heads;
  int tokens;
};

constexpr Order batched{.heads = -3, .tokens = -2};
constexpr Order packed{.heads = -2, .tokens = -3};
constexpr int batch_axis = -4;

void check_operands(const Checks& checks, Order order, const Named& queries, const Named& keys,
                    const Named& values) {
  const TensorRef& q = queries.tensor;
  const TensorRef& k = keys.tensor;
  const TensorRef& v = values.tensor;
  if (q.extent(-1) != k.extent(-1)) checks.fail(queries, " and ", keys, " differ in dimension");
  for (const Named& argument : {keys, values}) {
    if (argument.tensor.extent(-1) < 1 || argument.tensor.extent(-1) > max_head_dim) {
      checks.fail(argument, " must have a head dimension of 1 to ", max_head_dim);
    }
  }
  if (k.extent(order.tokens) != v.extent(order.tokens)) {
    checks.fail(keys, " and ", values, " differ in length");
  }
  const Index heads = extent_from_end(q, order.heads);
  const Index key_heads = extent_from_end(k, order.heads);
  if (key_heads != extent_from_end(v, order.heads)) {
    checks.fail(keys, " and ", values, " differ in their number of heads");
  }
  if (heads != 0 && (key_heads == 0 || heads % key_heads != 0)) {
    checks.fail("the heads of ", queries, " are not a multiple of those of ", keys);
  }
}

void check_values(const Checks& checks, ElementType data, const AttentionOptions& options) {
  const auto not_negative = [&](std::string_view name, auto value) {
    if (value < 0) checks.fail(name, " = ", value, " must not be negative");
  };
  if (options.scale) checks.factor("scale", *options.scale, data);
  checks.enumerator("causal", options.causal, "Causal", Causal::bottom_right);
  not_negative("window.left", options.window.left.value_or(0));
  not_negative("window.right", options.window.right.value_or(0));
  checks.factor("softcap", options.softcap, data);
  not_negative("softcap", options.softcap);
  checks.enumerator("precision", options.precision, "Precision", Precision::tf32);
}

/// What the options' tensors broadcast to.
struct OptionShapes {
  std::string_view scores_name;
  Dims scores;
  Index sequences;
};

/// The options, and that the outputs overlap none of them, nor `inputs`, nor each other.
void check_options(const Checks& checks, Memory memory, std::initializer_list<Named> inputs,
                   const Named& output, const OptionShapes& shapes,
                   const AttentionOptions& options) {
  check_values(checks, output.tensor.type(), options);
  if (options.bias) {
    checks.data_or_float(memory, {"bias", *options.bias}, *inputs.begin());
    checks.broadcasts({"bias", *options.bias}, shapes.scores_name, shapes.scores);
  }
  if (options.mask) {
    checks.elements(memory, {"mask", *options.mask}, {ElementType::boolean});
    checks.broadcasts({"mask", *options.mask}, shapes.scores_name, shapes.scores);
  }
  if (options.kv_lengths) {
    checks.integers(memory, {"kv_lengths", *options.kv_lengths});
    checks.broadcasts({"kv_lengths", *options.kv_lengths}, "the batch", {shapes.sequences});
  }
  const auto check_written = [&](const Named& written) {
    checks.separate(written, inputs);
    if (options.bias) checks.separate(written, {{"bias", *options.bias}});
    if (options.mask) checks.separate(written, {{"mask", *options.mask}});
    if (options.kv_lengths) checks.separate(written, {{"kv_lengths", *options.kv_lengths}});
    check_dropout(checks, memory, options.dropout, written);
  };
  check_written(output);
  if (!options.lse) return;
  const Named lse{"lse", *options.lse};
  checks.statistic(memory, lse, output);
  checks.extents(lse, without_last(output.tensor.extents()), {output});
  check_written(lse);
  checks.separate(lse, {output});
}

template <class Void>
Heads<Void> heads_of(const BasicTensorRef<Void>& tensor, Order order) {
  return {.first = {tensor.data(), extent_from_end(tensor, order.tokens), tensor.extent(-1),
                    stride_from_end(tensor, order.tokens), stride_from_end(tensor, -1)},
          .batch_stride = stride_from_end(tensor, batch_axis),
          .head_stride = stride_from_end(tensor, order.heads)};
}

/// A bias or a mask. One with no elements goes with no keys, and counts as absent.
Heads<const void> scores_of(const std::optional<TensorRef>& option, Order order, Index queries,
                            Index keys) {
  if (!option || option->size() == 0) return {};
  const bool per_query = order.tokens == batched.tokens;
  return {.first = {option->data(), queries, keys,
                    per_query ? stride_from_end(*option, order.tokens) : 0,
                    stride_from_end(*option, -1)},
          .batch_stride = stride_from_end(*option, batch_axis),
          .head_stride = stride_from_end(*option, order.heads)};
}

Integers integers_of(const std::optional<TensorRef>& vector) {
  if (!vector) return {};
  return {vector->data(), stride_from_end(*vector, -1), vector->type()};
}

Band band_of(const AttentionOptions& options, Index no_limit) {
  const auto side = [&](std::optional<Index> keys) {
    return std::min(keys.value_or(no_limit), no_limit);
  };
  return {.from_end = options.causal != Causal::top_left,
          .left = side(options.window.left),
          .right = options.causal == Causal::none ? side(options.window.right) : 0};
}

/// A cap has a finite inverse in the kernels. A smaller one would give the same weights.
double softcap_of(double softcap, ElementType data) {
  const double least = data == ElementType::float64 ? std::numeric_limits<double>::min()
                                                    : std::numeric_limits<float>::min();
  return softcap == 0 ? 0 : std::max(softcap, least);
}

/// Without offsets. `out` has elements.
AttentionProblem problem_of(Order order, const TensorRef& q, const TensorRef& k, const TensorRef& v,
                            const MutableTensorRef& out, const AttentionOptions& options) {
  const Index heads = extent_from_end(q, order.heads);
  const Index queries = extent_from_end(q, order.tokens);
  const Index keys = k.extent(order.tokens);
  return {
      .type = out.type(),
      .q = heads_of(q, order),
      .k = heads_of(k, order),
      .v = heads_of(v, order),
      .out = heads_of(out, order),
      .lse = options.lse ? heads_of(with_unit_dimension(*options.lse, 0), order) : Heads<void>{},
      .bias = scores_of(options.bias, order, queries, keys),
      .mask = scores_of(options.mask, order, queries, keys),
      .bias_type = options.bias ? options.bias->type() : out.type(),
      .sequences = extent_from_end(out, batch_axis),
      .heads = heads,
      .heads_per_key_head = heads / extent_from_end(k, order.heads),
      .q_offsets = {},
      .kv_offsets = {},
      .kv_lengths = integers_of(options.kv_lengths),
      .band = band_of(options, queries + keys),
      .scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.extent(-1)))),
      .softcap = softcap_of(options.softcap, out.type()),
      .dropout = draw_of(options.dropout),
      .precision = options.precision};
}

/// How many keys a row of the table has room for. Throws unless every score has a number, with room
/// to spare for the kernels' sums of positions.
Index capacity_of(const Checks& checks, const Named& table, const Named& pages,
                  const TensorRef& out) {
  const Index queries = std::max<Index>(out.size() / out.extent(-1), 1);
  const std::optional<Index> scores =
      checked_product({queries, table.tensor.extent(-1), pages.tensor.extent(batched.tokens)});
  if (!scores || *scores > Index{1} << 60) {
    checks.fail(table, " and ", pages, " have room for more than 2^60 scores");
  }
  return *scores / queries;
}

/// The first of `pages`, as if it had the slots of all the pages of a sequence. In an empty pool no
/// key has a page, so any length but 0 is bad, just as if there were no room.
TensorRef as_one_page(const TensorRef& pages, const TensorRef& table) {
  const Index keys = pages.size() == 0 ? 0 : table.extent(-1) * pages.extent(batched.tokens);
  return pages.with_layout(
      {pages.extent(batched.heads), keys, pages.extent(-1)},
      {pages.stride(batched.heads), stride_from_end(pages, batched.tokens), pages.stride(-1)});
}

}  // namespace

Dims attention_extents(const TensorRef& q, const TensorRef& k, const TensorRef& v) {
  const Checks checks("attention");
  const Named queries{"q", q};
  const Named keys{"k", k};
  const Named values{"v", v};
  checks.rank(queries, 1, 4);
  checks.rank(keys, 2, 4);
  checks.rank(values, 2, 4);
  if (q.rank() == 1 && std::max(k.rank(), v.rank()) > 2) {
    checks.fail("the single query ", queries, " goes with rank-2 keys and values, not ", keys,
                " and ", values);
  }
  check_operands(checks, batched, queries, keys, values);

  const int rank = q.rank() == 1 ? 1 : std::max({q.rank(), k.rank(), v.rank()});
  Dims extents;
  if (rank >= 4) extents.push_back(checks.broadcast_batch(batch_axis, {queries, keys, values}));
  if (rank >= 3) extents.push_back(extent_from_end(q, batched.heads));
  if (rank >= 2) extents.push_back(q.extent(batched.tokens));
  extents.push_back(v.extent(-1));
  return extents;
}

void check_attention(Memory memory, const TensorRef& q, const TensorRef& k, const TensorRef& v,
                     const TensorRef& out, const AttentionOptions& options) {
  const Checks checks("attention");
  const Named queries{"q", q};
  const Named keys{"k", k};
  const Named values{"v", v};
  const Named output{"out", out};
  checks.data(memory, {queries, keys, values, output});
  checks.extents(output, attention_extents(q, k, v), {queries, keys, values});
  Dims scores = without_last(out.extents());
  scores.push_back(k.extent(batched.tokens));
  check_options(checks, memory, {queries, keys, values}, output,
                {"the scores", scores, extent_from_end(out, batch_axis)}, options);
}

void attention(const Executor& executor, const TensorRef& q, const TensorRef& k, const TensorRef& v,
               const MutableTensorRef& out, const AttentionOptions& options) {
  check_attention(executor.memory, q, k, v, out, options);
  if (out.size() > 0) enqueue(executor, problem_of(batched, q, k, v, out, options));
}

Dims attention_varlen_extents(const TensorRef& q, const TensorRef& k, const TensorRef& v) {
  const Checks checks("attention_varlen");
  const Named queries{"q", q};
  const Named keys{"k", k};
  const Named values{"v", v};
  for (const Named& argument : {queries, keys, values}) checks.rank(argument, 3, 3);
  check_operands(checks, packed, queries, keys, values);
  return {q.extent(packed.tokens), q.extent(packed.heads), v.extent(-1)};
}

void check_attention_varlen(Memory memory, const TensorRef& q, const TensorRef& k,
                            const TensorRef& v, const TensorRef& q_offsets,
                            const TensorRef& kv_offsets, const TensorRef& out,
                            const AttentionOptions& options) {
  const Checks checks("attention_varlen");
  const Named queries{"q", q};
  const Named keys{"k", k};
  const Named values{"v", v};
  const Named query_starts{"q_offsets", q_offsets};
  const Named key_starts{"kv_offsets", kv_offsets};
  const Named output{"out", out};
  checks.data(memory, {queries, keys, values, output});
  checks.extents(output, attention_varlen_extents(q, k, v), {queries, keys, values});
  for (const Named& offsets : {query_starts, key_starts}) {
    checks.integers(memory, offsets);
    checks.rank(offsets, 1, 1);
    if (offsets.tensor.size() == 0) {
      checks.fail(offsets, " must have one entry more than there are sequences");
    }
  }
  checks.extents(key_starts, q_offsets.extents(), {query_starts});
  check_options(checks, memory, {queries, keys, values, query_starts, key_starts}, output,
                {"the heads and key tokens",
                 {q.extent(packed.heads), k.extent(packed.tokens)},
                 q_offsets.size() - 1},
                options);
}

void attention_varlen(const Executor& executor, const TensorRef& q, const TensorRef& k,
                      const TensorRef& v, const TensorRef& q_offsets, const TensorRef& kv_offsets,
                      const MutableTensorRef& out, const AttentionOptions& options) {
  check_attention_varlen(executor.memory, q, k, v, q_offsets, kv_offsets, out, options);
  const Index sequences = q_offsets.size() - 1;
  if (out.size() == 0 || sequences == 0) return;
  AttentionProblem problem = problem_of(packed, q, k, v, out, options);
  problem.sequences = sequences;
  problem.q_offsets = integers_of(q_offsets);
  problem.kv_offsets = integers_of(kv_offsets);
  enqueue(executor, problem);
}

Dims attention_paged_extents(const TensorRef& q, const TensorRef& k_pages, const TensorRef& v_pages,
                             const TensorRef& page_table) {
  const Checks checks("attention_paged");
  const Named queries{"q", q};
  const Named keys{"k_pages", k_pages};
  const Named values{"v_pages", v_pages};
  const Named table{"page_table", page_table};
  checks.rank(queries, 2, 4);
  checks.rank(keys, 4, 4);
  checks.rank(values, 4, 4);
  checks.rank(table, 1, 2);
  if (k_pages.extent(0) != v_pages.extent(0)) {
    checks.fail(keys, " and ", values, " differ in their number of pages");
  }
  check_operands(checks, batched, queries, keys, values);

  const Index batch = extent_from_end(q, batch_axis);
  const Index rows = extent_from_end(page_table, -2);
  if (batch != rows && batch != 1 && rows != 1) {
    checks.fail("the batches of ", queries, " and ", table, " do not broadcast");
  }
  Dims extents;
  if (q.rank() == 4 || page_table.rank() == 2) extents.push_back(batch == 1 ? rows : batch);
  extents.push_back(extent_from_end(q, batched.heads));
  extents.push_back(q.extent(batched.tokens));
  extents.push_back(v_pages.extent(-1));
  return extents;
}

void check_attention_paged(Memory memory, const TensorRef& q, const TensorRef& k_pages,
                           const TensorRef& v_pages, const TensorRef& page_table,
                           const TensorRef& kv_lengths, const TensorRef& out,
                           const AttentionOptions& options) {
  const Checks checks("attention_paged");
  const Named queries{"q", q};
  const Named keys{"k_pages", k_pages};
  const Named values{"v_pages", v_pages};
  const Named table{"page_table", page_table};
  const Named output{"out", out};
  checks.data(memory, {queries, keys, values, output});
  checks.integers(memory, table);
  checks.extents(output, attention_paged_extents(q, k_pages, v_pages, page_table),
                 {queries, table, values});
  if (options.kv_lengths) {
    checks.fail("the option ", Named{"kv_lengths", *options.kv_lengths},
                " must be unset, as the lengths are an argument");
  }
  AttentionOptions all = options;
  all.kv_lengths = kv_lengths;
  Dims scores = without_last(out.extents());
  scores.push_back(capacity_of(checks, table, keys, out));
  check_options(checks, memory, {queries, keys, values, table}, output,
                {"the scores", scores, extent_from_end(out, batch_axis)}, all);
}

void attention_paged(const Executor& executor, const TensorRef& q, const TensorRef& k_pages,
                     const TensorRef& v_pages, const TensorRef& page_table,
                     const TensorRef& kv_lengths, const MutableTensorRef& out,
                     const AttentionOptions& options) {
  check_attention_paged(executor.memory, q, k_pages, v_pages, page_table, kv_lengths, out, options);
  if (out.size() == 0) return;
  AttentionProblem problem = problem_of(batched, q, as_one_page(k_pages, page_table),
                                        as_one_page(v_pages, page_table), out, options);
  problem.k.batch_stride = stride_from_end(k_pages, batch_axis);
  problem.v.batch_stride = stride_from_end(v_pages, batch_axis);
  problem.kv_lengths = integers_of(kv_lengths);
  // An empty table is never read, but may have the null pointer that stands for no table.
  const void* const numbers = page_table.size() > 0 ? page_table.data() : kv_lengths.data();
  problem.pages = {.numbers = {numbers, 1, page_table.type()},
                   .sequence_stride = stride_from_end(page_table, -2),
                   .page_stride = stride_from_end(page_table, -1),
                   .count = k_pages.extent(0),
                   .slots = Runs(std::max<Index>(k_pages.extent(batched.tokens), 1))};
  enqueue(executor, problem);
}

}  // namespace quern::detail
