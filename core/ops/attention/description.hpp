// The descriptions of the calls, from which those of their backward calls derive.
#pragma once

#include <algorithm>
#include <limits>

#include "core/ops/attention/order.hpp"
#include "core/ops/attention/problem.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/operation.hpp"

namespace quern::detail {

inline void check_operands(const Checks& checks, HeadOrder order, const Named& queries,
                           const Named& keys, const Named& values) {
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

/// How many rows an output of these extents has, or more than can be counted.
inline Index rows_of(const Dims& extents) {
  return checked_product(without_last(extents)).value_or(std::numeric_limits<Index>::max());
}

/// A window or packing leaves so few scores that only dropout needs a number for every one.
inline void check_count(const Checks& checks, HeadOrder order, const Named& keys, const Dims& out,
                        bool are_sparse, const Dropout& dropout) {
  const Index rows = rows_of(out);
  if (rows == 0) return;
  const bool has_queries = out.size() >= -order.tokens;
  const Index uncounted =
      are_sparse && dropout.p == 0 && has_queries ? out[out.size() + order.tokens] : 1;
  if (!is_countable({rows / uncounted, keys.tensor.extent(order.tokens)})) {
    checks.fail("out ", out, " over ", keys, " takes more than 2^60 scores");
  }
}

/// What the three attentions share.
struct AnyAttention {
  /// Paged attention has its lengths among its `inputs`.
  Arguments options_after(Arguments inputs, bool has_lengths = false) {
    inputs.append({{"scale", &options.scale},
                   {"causal", &options.causal},
                   {"window", &options.window},
                   {"softcap", &options.softcap},
                   {"bias", &options.bias, Holds::data_or_float},
                   {"mask", &options.mask, Holds::booleans}});
    if (!has_lengths) inputs.push_back({"kv_lengths", &options.kv_lengths, Holds::integers});
    inputs.append({{"dropout", &options.dropout}, {"precision", &options.precision}});
    return inputs;
  }

  /// The same, and then the outputs.
  Arguments after(Arguments inputs, bool has_lengths = false, ClearedOutputs* cleared = nullptr) {
    inputs = options_after(inputs, has_lengths);
    inputs.append({{.name = "out", .place = &out, .is_new = cleared ? &cleared->out : nullptr},
                   {.name = "lse",
                    .place = &options.lse,
                    .holds = Holds::statistics,
                    .is_new = cleared ? &cleared->lse : nullptr}});
    return inputs;
  }

  /// A bias and a mask broadcast to `scores`, which are those of `what`.
  void check_options(const Checks& checks, std::string_view what, const Dims& scores,
                     Index sequences) const {
    checks.not_negative("softcap", options.softcap);
    if (options.bias) checks.broadcasts({"bias", *options.bias}, what, scores);
    if (options.mask) checks.broadcasts({"mask", *options.mask}, what, scores);
    if (options.kv_lengths)
      checks.broadcasts({"kv_lengths", *options.kv_lengths}, "the batch", {sequences});
  }

  /// The same for an output of `extents`, over so many keys.
  void check_options(const Checks& checks, const Dims& extents, Index keys) const {
    Dims scores = without_last(extents);
    scores.push_back(keys);
    check_options(checks, "the scores", scores, sequences_of(extents));
  }

  static Index sequences_of(const Dims& extents) { return extents.size() == 4 ? extents[0] : 1; }

  TensorRef q = unset();
  TensorRef k = unset();
  TensorRef v = unset();
  MutableTensorRef out = unset();
  AttentionOptions options = {};
};

struct Attention : AnyAttention {
  static constexpr const char* name = "attention";

  Arguments arguments() { return after({{"q", &q}, {"k", &k}, {"v", &v}}); }

  Dims result_extents(const Checks& checks) const {
    checks.rank({"q", q}, 1, 4);
    checks.rank({"k", k}, 2, 4);
    checks.rank({"v", v}, 2, 4);
    const int rank = q.rank() == 1 ? 1 : std::max({q.rank(), k.rank(), v.rank()});
    Dims extents;
    if (rank >= 4) extents.push_back(broadcast_extent(batch_axis, q, k, v));
    if (rank >= 3) extents.push_back(extent_from_end(q, batched.heads));
    if (rank >= 2) extents.push_back(q.extent(batched.tokens));
    extents.push_back(v.extent(-1));
    return extents;
  }

  void check(const Checks& checks, const Dims& extents) const {
    const Named queries{"q", q};
    const Named keys{"k", k};
    const Named values{"v", v};
    if (q.rank() == 1 && std::max(k.rank(), v.rank()) > 2) {
      checks.fail("the single query ", queries, " goes with rank-2 keys and values, not ", keys,
                  " and ", values);
    }
    check_operands(checks, batched, queries, keys, values);
    checks.batches_broadcast(batch_axis, {queries, keys, values});
    check_options(checks, extents, k.extent(batched.tokens));
    check_count(checks, batched, keys, extents, options.window.left.has_value(), options.dropout);
  }

  void enqueue(const Executor& executor) const;
};

struct PackedAttention : AnyAttention {
  static constexpr const char* name = "attention_varlen";

  Arguments arguments() {
    return after({{"q", &q},
                  {"k", &k},
                  {"v", &v},
                  {"q_offsets", &q_offsets, Holds::integers},
                  {"kv_offsets", &kv_offsets, Holds::integers}},
                 false, &new_outputs);
  }

  Dims result_extents(const Checks& checks) const {
    for (const Named& operand : {Named{"q", q}, Named{"k", k}, Named{"v", v}})
      checks.rank(operand, 3, 3);
    return {q.extent(packed.tokens), q.extent(packed.heads), v.extent(-1)};
  }

  void check(const Checks& checks, const Dims& extents) const {
    const Named query_starts{"q_offsets", q_offsets};
    const Named key_starts{"kv_offsets", kv_offsets};
    check_operands(checks, packed, {"q", q}, {"k", k}, {"v", v});
    for (const Named& offsets : {query_starts, key_starts}) {
      checks.rank(offsets, 1, 1);
      if (offsets.tensor.size() == 0)
        checks.fail(offsets, " must have one entry more than there are sequences");
    }
    checks.same_extents(key_starts, query_starts);
    check_options(checks, "the heads and key tokens",
                  {q.extent(packed.heads), k.extent(packed.tokens)}, q_offsets.size() - 1);
    check_count(checks, packed, {"k", k}, extents, true, options.dropout);
  }

  void enqueue(const Executor& executor) const;

  TensorRef q_offsets = unset();
  TensorRef kv_offsets = unset();
  ClearedOutputs new_outputs = {};
};

}  // namespace quern::detail
