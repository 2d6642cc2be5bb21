// Constants, views and concatenation. A chain of views stays short, and a broadcast stays
// outermost, where the operations that follow can see it.
#include <algorithm>
#include <functional>
#include <numeric>

#include "core/model/graph/build.hpp"
#include "core/model/graph/known.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail::model {
namespace {

Value view(Kind kind, Value x, const Dims& extents, const Parameters& with = {}) {
  return x->graph->add({kind, x->type, extents, {x}, with});
}

Dims identity(int rank) {
  Dims order;
  for (int dim = 0; dim < rank; ++dim) order.push_back(dim);
  return order;
}

Dims inserted(const Dims& dims, int place, Index value) {
  return concatenated(concatenated(leading(dims, place), {value}), trailing(dims, place));
}

/// The extents that the source of the broadcast `x` takes, if a reshape to `wanted` only adds or
/// removes extents of 1.
std::optional<Dims> source_extents_in(Value x, Dims wanted) {
  if (x.operand(0).size() == 1) return with_rank(reshape(x.operand(0), {}), wanted.size())->extents;
  int old = 0;
  for (int dim = 0; dim < wanted.size(); ++dim) {
    if (wanted[dim] == 1) continue;
    while (x.extent(old) == 1) ++old;
    if (x.extent(old) != wanted[dim]) return std::nullopt;
    wanted[dim] = x.operand(0).extent(old++);
  }
  return wanted;
}

}  // namespace

Value literal(Graph& graph, ElementType type, const Dims& extents, Words words) {
  if (words.size() > 1 && std::ranges::adjacent_find(words, std::not_equal_to()) == words.end()) {
    Dims ones = extents;
    for (int dim = 0; dim < ones.size(); ++dim) ones[dim] = 1;
    return expand(literal(graph, type, ones, {words[0]}), extents);
  }
  return graph.add({.kind = Kind::literal,
                    .type = type,
                    .extents = extents,
                    .values = std::make_shared<const Words>(std::move(words))});
}

Value integers(Graph& graph, std::span<const Index> values) {
  Words words;
  for (const Index value : values) words.push_back({value});
  return literal(graph, ElementType::int64, {values.size()}, std::move(words));
}

Value scalar(Graph& graph, ElementType type, double number) {
  const Word word = Word::of(number);
  return literal(graph, type, {},
                 {is_floating(type) ? word : converted(word, ElementType::float64, type)});
}

Value filled(Value like, double number) { return expand(beside(like, number), like->extents); }

Value iota(Graph& graph, Index count) {
  return graph.add({Kind::iota, ElementType::int64, {count}});
}

Value positions_along(Graph& graph, const Dims& extents, int dim) {
  Dims own = extents;
  for (int other = 0; other < own.size(); ++other) own[other] = other == dim ? own[dim] : 1;
  return reshape(iota(graph, extents[dim]), own);
}

int dimension(Index dim, int rank) {
  require(dim >= -rank && dim < rank, "there is no dimension ", dim, " at rank ", rank);
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

Dims with_extent(Dims extents, int dim, Index extent) {
  extents[dimension(dim, extents.size())] = extent;
  return extents;
}

Dims leading(const Dims& extents, int count) { return std::span(extents.begin(), count); }
Dims trailing(const Dims& extents, int first) {
  return std::span(extents.begin() + first, extents.end());
}

Dims broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Dims result = a;
  for (int dim = 0; dim < b.size(); ++dim) {
    Index& extent = result[a.size() - b.size() + dim];
    require(extent == b[dim] || extent == 1 || b[dim] == 1, a, " and ", b, " do not broadcast");
    if (extent == 1) extent = b[dim];
  }
  return result;
}

Dims inverse(const Dims& order) {
  Dims result = order;
  for (int dim = 0; dim < order.size(); ++dim) result[static_cast<int>(order[dim])] = dim;
  return result;
}

Value reshape(Value x, const Dims& extents) {
  require(count_of(extents) == x.size(), "cannot arrange ", x, " as ", extents);
  if (x.is(Kind::reshape)) x = x.operand(0);
  if (x->extents == extents) return x;
  if (x.is(Kind::expand)) {
    if (const std::optional<Dims> source = source_extents_in(x, extents))
      return expand(reshape(x.operand(0), *source), extents);
  }
  return view(Kind::reshape, x, extents);
}

Value with_rank(Value x, int rank) {
  Dims extents = x->extents;
  while (extents.size() < rank) extents = inserted(extents, 0, 1);
  return reshape(x, extents);
}

Value unsqueeze(Value x, Index dim) {
  return reshape(x, inserted(x->extents, dimension(dim, x.rank() + 1), 1));
}

Value squeeze(Value x, Index dim) {
  const int place = dimension(dim, x.rank());
  require(x.extent(place) == 1, "dimension ", dim, " of ", x, " is not 1");
  return reshape(x, without(x->extents, place));
}

Value as_matrix(Value x, int first_col) {
  return reshape(
      x, {count_of(leading(x->extents, first_col)), count_of(trailing(x->extents, first_col))});
}

Value permute(Value x, const Dims& order) {
  const Dims same = identity(x.rank());
  require(std::ranges::is_permutation(order, same), order, " is no order of ", x);
  if (order == same) return x;
  Dims extents;
  Dims composed;
  for (const Index dim : order) {
    extents.push_back(x.extent(static_cast<int>(dim)));
    if (x.is(Kind::permute)) composed.push_back(x->with.order[static_cast<int>(dim)]);
  }
  if (x.is(Kind::permute)) return permute(x.operand(0), composed);
  if (x.is(Kind::expand)) return expand(permute(x.operand(0), order), extents);
  return view(Kind::permute, x, extents, {.order = order});
}

Value transpose(Value x) { return move_dimension(x, -1, -2); }

Value move_dimension(Value x, Index from, Index to) {
  const int source = dimension(from, x.rank());
  return permute(x, inserted(without(identity(x.rank()), source), dimension(to, x.rank()), source));
}

Value slice(Value x, Index dim, Index first, Index count, Index step) {
  const int place = dimension(dim, x.rank());
  const Index extent = x.extent(place);
  if (count <= 1) step = 1;
  require(count == 0 || (is_below(first, extent) &&
                         is_below(first + checked_product(count - 1, step), extent)),
          x, " has no ", count, " elements from ", first, " on in dimension ", dim);
  if (count == extent && step == 1) return x;
  const Dims extents = with_extent(x->extents, place, count);
  if (x.is(Kind::expand) && count > 0) {
    const Value source = x.operand(0);
    return expand(source.extent(place) == 1 ? source : slice(source, dim, first, count, step),
                  extents);
  }
  return view(Kind::slice, x, extents, {.dim = place, .index = first, .step = step});
}

Value select_at(Value x, Index dim, Index index) { return squeeze(slice(x, dim, index, 1), dim); }

Value flip(Value x, Index dim) {
  const Index extent = x.extent(dimension(dim, x.rank()));
  return slice(x, dim, extent - 1, extent, -1);
}

Value expand(Value x, const Dims& extents) {
  require(broadcast(x->extents, extents) == extents, x, " does not broadcast to ", extents);
  x = with_rank(x, extents.size());
  return x->extents == extents ? x : view(Kind::expand, unexpanded(x), extents);
}

Value unexpanded(Value x) { return x.is(Kind::expand) ? x.operand(0) : x; }

Value alias(Value x) { return view(Kind::alias, x, x->extents, {.index = x->graph->size()}); }

Value concat(const Values& pieces, Index dim) {
  const Value first = pieces.front();
  const int place = dimension(dim, first.rank());
  Values kept;
  Index length = 0;
  for (const Value piece : pieces) {
    require(piece->type == first->type && piece.rank() == first.rank() &&
                without(piece->extents, place) == without(first->extents, place),
            "cannot join ", first, " and ", piece, " in dimension ", dim);
    length = checked_product(length + piece.extent(place), 1);
    if (piece.extent(place) > 0) kept.push_back(piece);
  }
  if (kept.size() == 1) return kept[0];
  return first->graph->add({Kind::concat,
                            first->type,
                            with_extent(first->extents, place, length),
                            std::move(kept),
                            {.dim = place}});
}

Value pad(Value x, Index dim, Index before, Index after, Value filler) {
  if (before == 0 && after == 0) return x;
  const auto margin = [&](Index count) {
    return expand(filler, with_extent(x->extents, dimension(dim, x.rank()), count));
  };
  return concat({margin(before), x, margin(after)}, dim);
}

}  // namespace quern::detail::model
