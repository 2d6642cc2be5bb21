#include "core/ops/attention/checks.hpp"

#include <algorithm>
#include <optional>

#include "core/ops/attention/order.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/checks.hpp"
#include "core/runtime/dropout.hpp"

namespace quern::detail {
namespace {

void check_operands(const Checks& checks, HeadOrder order, const Named& queries, const Named& keys,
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
    checks.fail("the heads of ", queries, " are not a multiple of those of ", keys,
                "; heads are dimension ", order.heads);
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

/// A window or packing leaves so few scores that only dropout needs a number for every one.
void check_count(const Checks& checks, HeadOrder order, const Named& keys, const Named& output,
                 bool are_sparse, const Dropout& dropout) {
  const TensorRef& out = output.tensor;
  if (out.size() == 0) return;
  const Index uncounted = are_sparse && dropout.p == 0 ? extent_from_end(out, order.tokens) : 1;
  if (!is_countable({out.size() / out.extent(-1) / uncounted, keys.tensor.extent(order.tokens)})) {
    checks.fail(output, " over ", keys, " takes more than 2^60 scores");
  }
}

/// How many keys a row of the table has room for.
Index capacity_of(const Checks& checks, const Named& table, const Named& pages,
                  const TensorRef& out) {
  const Index width = table.tensor.extent(-1);
  const Index slots = pages.tensor.extent(batched.tokens);
  if (!is_countable({std::max<Index>(out.size() / out.extent(-1), 1), width, slots})) {
    checks.fail(table, " and ", pages, " have room for more than 2^60 scores");
  }
  return width * slots;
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
  check_count(checks, batched, keys, output, options.window.left.has_value(), options.dropout);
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
  check_count(checks, packed, keys, output, true, options.dropout);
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

}  // namespace quern::detail
