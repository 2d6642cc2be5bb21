#include "core/src/attention/problem.hpp"

#include <algorithm>
#include <cmath>

#include "core/src/canonical.hpp"
#include "core/src/checks.hpp"
#include "core/src/dispatch.hpp"

namespace quern::detail {
namespace {

constexpr int batch_axis = -4;
constexpr int head_axis = -3;
constexpr int length_axis = -2;

template <class Void>
Heads<Void> heads_of(const BasicTensorRef<Void>& tensor) {
  return {last_matrix(tensor.data(), tensor), stride_from_end(tensor, batch_axis),
          stride_from_end(tensor, head_axis)};
}

Visibility visibility_of(Causal causal, Index queries, Index keys) {
  if (causal == Causal::top_left) return {keys, 1};
  if (causal == Causal::bottom_right) return {keys, keys - queries + 1};
  return {keys, keys};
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
  if (q.extent(-1) != k.extent(-1)) checks.fail(queries, " and ", keys, " differ in dimension");
  for (const Named& argument : {keys, values}) {
    if (argument.tensor.extent(-1) < 1 || argument.tensor.extent(-1) > max_head_dim) {
      checks.fail(argument, " must have a head dimension of 1 to ", max_head_dim);
    }
  }
  if (k.extent(length_axis) != v.extent(length_axis)) {
    checks.fail(keys, " and ", values, " differ in length");
  }
  const Index heads = extent_from_end(q, head_axis);
  const Index key_heads = extent_from_end(k, head_axis);
  if (key_heads != extent_from_end(v, head_axis)) {
    checks.fail(keys, " and ", values, " differ in their number of heads");
  }
  if (heads != 0 && (key_heads == 0 || heads % key_heads != 0)) {
    checks.fail("the heads of ", queries, " are not a multiple of those of ", keys);
  }

  const int rank = q.rank() == 1 ? 1 : std::max({q.rank(), k.rank(), v.rank()});
  Dims extents;
  if (rank >= 4) extents.push_back(checks.broadcast_batch(batch_axis, {queries, keys, values}));
  if (rank >= 3) extents.push_back(heads);
  if (rank >= 2) extents.push_back(q.extent(length_axis));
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
  if (options.scale) checks.factor("scale", *options.scale, out.type());
  if (options.causal > Causal::bottom_right) {
    checks.fail("causal = ", static_cast<int>(options.causal), " is not one of quern::Causal");
  }
  checks.separate(output, {queries, keys, values});
}

void attention(const Executor& executor, const TensorRef& q, const TensorRef& k, const TensorRef& v,
               const MutableTensorRef& out, const AttentionOptions& options) {
  check_attention(executor.memory, q, k, v, out, options);
  if (out.size() == 0) return;
  const Index heads = extent_from_end(q, head_axis);
  const AttentionProblem problem{
      .type = out.type(),
      .q = heads_of(q),
      .k = heads_of(k),
      .v = heads_of(v),
      .out = heads_of(out),
      .batches = extent_from_end(out, batch_axis),
      .heads = heads,
      .heads_per_key_head = heads / extent_from_end(k, head_axis),
      .visibility =
          visibility_of(options.causal, extent_from_end(q, length_axis), k.extent(length_axis)),
      .scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.extent(-1))))};
  enqueue(executor, problem);
}

}  // namespace quern::detail
