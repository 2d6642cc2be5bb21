// From the three calls of attention to their one canonical problem.
#include "core/ops/attention/problem.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "core/ops/attention/order.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail {
namespace {

template <class Void>
Heads<Void> heads_of(const BasicTensorRef<Void>& tensor, HeadOrder order) {
  return {.first = {tensor.data(), extent_from_end(tensor, order.tokens), tensor.extent(-1),
                    stride_from_end(tensor, order.tokens), stride_from_end(tensor, -1)},
          .batch_stride = stride_from_end(tensor, batch_axis),
          .head_stride = stride_from_end(tensor, order.heads)};
}

/// A bias or a mask. One with no elements goes with no keys, and counts as absent.
Heads<const void> scores_of(const std::optional<TensorRef>& option, HeadOrder order, Index queries,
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
AttentionProblem problem_of(HeadOrder order, const TensorRef& q, const TensorRef& k,
                            const TensorRef& v, const MutableTensorRef& out,
                            const AttentionOptions& options) {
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

/// The first of `pages`, as if it had the slots of all the pages of a sequence. In an empty pool no
/// key has a page, so any length but 0 is bad, just as if there were no room.
TensorRef as_one_page(const TensorRef& pages, const TensorRef& table) {
  const Index keys = pages.size() == 0 ? 0 : table.extent(-1) * pages.extent(batched.tokens);
  return pages.with_layout(
      {pages.extent(batched.heads), keys, pages.extent(-1)},
      {pages.stride(batched.heads), stride_from_end(pages, batched.tokens), pages.stride(-1)});
}

}  // namespace

AttentionProblem dense_problem(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                               const MutableTensorRef& out, const AttentionOptions& options) {
  return problem_of(batched, q, k, v, out, options);
}

AttentionProblem packed_problem(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                                const TensorRef& q_offsets, const TensorRef& kv_offsets,
                                const MutableTensorRef& out, const AttentionOptions& options,
                                ClearedOutputs cleared) {
  AttentionProblem problem = problem_of(packed, q, k, v, out, options);
  problem.sequences = q_offsets.size() - 1;
  problem.cleared = cleared;
  problem.q_offsets = integers_of(q_offsets);
  problem.kv_offsets = integers_of(kv_offsets);
  return problem;
}

AttentionProblem paged_problem(const TensorRef& q, const TensorRef& k_pages,
                               const TensorRef& v_pages, const TensorRef& page_table,
                               const TensorRef& kv_lengths, const MutableTensorRef& out,
                               const AttentionOptions& options) {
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
  return problem;
}

}  // namespace quern::detail
