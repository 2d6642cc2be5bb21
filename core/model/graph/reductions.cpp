// Reductions over several dimensions. What the library has no kernel for is a tree of maps.
#include <algorithm>
#include <limits>

#include "core/model/graph/build.hpp"
#include "core/model/graph/known.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail::model {
namespace {

Value reduce(Reduction reduction, Value x, int dim) {
  const ElementType type = reduction == Reduction::argmax ? ElementType::int64 : x->type;
  return x->graph->add({Kind::reduce,
                        type,
                        with_extent(x->extents, dim, 1),
                        {x},
                        {.reduction = reduction, .dim = dim}});
}

Value neutral(Op op, Value like) {
  if (op == Op::add || op == Op::multiply) return beside(like, op == Op::add ? 0 : 1);
  const bool is_high = op == Op::minimum;
  if (like->type == ElementType::boolean) return beside(like, is_high ? 1 : 0);
  if (is_floating(like->type)) return beside(like, is_high ? infinity<double> : -infinity<double>);
  const Index highest = std::numeric_limits<Index>::max() >> (64 - 8 * size_of(like->type));
  return literal(*like->graph, like->type, {}, {{is_high ? highest : -highest - 1}});
}

Value fold_one(Op op, Value x, int dim) {
  if (x.extent(dim) == 0) return expand(neutral(op, x), with_extent(x->extents, dim, 1));
  if (is_floating(x->type) && x.extent(dim) > 1 && !words_of(x)) {
    if (op == Op::add) return reduce(Reduction::sum, x, dim);
    if (op == Op::maximum) return reduce(Reduction::max, x, dim);
    if (op == Op::minimum) return -reduce(Reduction::max, -x, dim);
  }
  while (x.extent(dim) > 1) {
    const Index half = x.extent(dim) / 2;
    x = concat({binary(op, slice(x, dim, 0, half), slice(x, dim, half, half)),
                slice(x, dim, 2 * half, x.extent(dim) % 2)},
               dim);
  }
  return x;
}

/// Calls `reduce_one(x, dim)` for each run of neighbouring `dims`, made into one.
template <class ReduceOne>
Value reduce_runs(Value x, const Dims& dims, const ReduceOne& reduce_one) {
  bool is_reduced[max_rank + 1] = {};
  for (const Index dim : dims) is_reduced[dimension(dim, x.rank())] = true;
  for (int end = x.rank(); end > 0; --end) {
    int first = end;
    while (first > 0 && is_reduced[first - 1]) --first;
    if (first == end) continue;
    Dims merged = x->extents;
    for (int dim = first; dim < end - 1; ++dim) merged[end - 1] *= std::exchange(merged[dim], 1);
    x = reduce_one(reshape(x, merged), end - 1);
    end = first + 1;
  }
  return x;
}

}  // namespace

Value fold(Op op, Value x, const Dims& dims) {
  return reduce_runs(x, dims, [&](Value merged, int dim) { return fold_one(op, merged, dim); });
}

Value mean(Value x, const Dims& dims) {
  if (!is_floating(x->type)) {
    const Value sum = fold(Op::add, x, dims);
    return sum / (x.size() / max(sum.size(), 1));
  }
  return reduce_runs(x, dims, [](Value merged, int dim) {
    return merged.extent(dim) == 1 ? merged : reduce(Reduction::mean, merged, dim);
  });
}

Value argmax(Value x, Index dim) {
  const int place = dimension(dim, x.rank());
  require(x.extent(place) > 0, x, " has no largest element in dimension ", dim);
  if (!is_floating(x->type))
    x = cast(equal(x, fold_one(Op::maximum, x, place)), ElementType::float32);
  return reduce(Reduction::argmax, x, place);
}

Value sum_to(Value x, const Dims& extents) {
  Dims dims;
  for (int dim = 0; dim < x.rank(); ++dim) {
    const int own = dim - x.rank() + extents.size();
    if (x.extent(dim) != 1 && (own < 0 || extents[own] == 1)) dims.push_back(dim);
  }
  return reshape(fold(Op::add, x, dims), extents);
}

}  // namespace quern::detail::model
