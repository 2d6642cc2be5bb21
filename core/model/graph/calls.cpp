// Nodes for the library's operations. What is checked here cannot fail when a plan runs.
#include <cmath>

#include "core/model/graph/build.hpp"
#include "core/model/graph/patterns.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/checks.hpp"

namespace quern::detail::model {
namespace {

void require_floating(Value x) { require(is_floating(x->type), x, " must hold a floating type"); }

/// `option`, if there is one, in its smallest form.
Value broadcast_option(Value option, ElementType type, const Dims& extents) {
  if (!option) return option;
  require(option->type == type, option, " must hold ", type);
  require(broadcast(option->extents, extents) == extents, option, " does not broadcast to ",
          extents);
  return unexpanded(option);
}

void require_factor(const char* name, double factor) {
  require(std::isfinite(static_cast<float>(factor)), name, " = ", factor, " must be finite");
}

void require_indices(Value table, Value indices) {
  require(indices->type >= ElementType::int32, "the indices ", indices, " must be integers");
  require(table.rank() > 0 && (table.extent(0) > 0 || indices.size() == 0), table,
          " has no rows to index");
}

/// Each row takes the list's row at its last index, if it has one.
Value overwritten(Value table, Value indices, Value list) {
  Graph& graph = *table->graph;
  const Value none = expand(scalar(graph, ElementType::int64, -1), {table.extent(0)});
  const Value last = scatter(Op::maximum, none, indices, iota(graph, indices.size()));
  const Value rows = as_matrix(gather(list, binary(Op::maximum, last, 0)), 1);
  return reshape(where(unsqueeze(0 <= last, 1), rows, as_matrix(table, 1)), table->extents);
}

}  // namespace

Value call(Kind kind, Values operands, const Parameters& with) {
  const Value first = operands[0];
  return first->graph->add({kind, first->type, {}, std::move(operands), with});
}

Value part(Value call, int index, ElementType type, const Dims& extents) {
  return call->graph->add({Kind::part, type, extents, {call}, {.index = index}});
}

Value matmul(Value a, Value b) {
  require(a.rank() > 0 && b.rank() > 0 && a->type == b->type &&
              a.extent(-1) == b.extent(b.rank() == 1 ? -1 : -2),
          "cannot multiply ", a, " by ", b);
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  if (!is_floating(a->type))
    return squeeze(fold(Op::add, unsqueeze(a, -1) * unsqueeze(b, -3), {-2}), -2);
  const Dims extents =
      concatenated(broadcast(leading(a->extents, a.rank() - 2), leading(b->extents, b.rank() - 2)),
                   {a.extent(-2), b.extent(-1)});
  require(is_countable({count_of(extents), a.extent(-1)}), a, " times ", b, " takes too long");
  if (a.extent(-1) == 0) return expand(beside(a, 0), extents);
  if (a.extent(-1) == 1) return a * b;
  if (const Value fused = recognise_attention(a, b)) return fused;
  return a->graph->add({Kind::matmul, a->type, extents, {a, b}});
}

Value softmax(Value x, Index dim, bool is_log) {
  require_floating(x);
  return x->graph->add({Kind::softmax,
                        x->type,
                        x->extents,
                        {x},
                        {.dim = dimension(dim, x.rank()), .is_log = is_log}});
}

Value norm(Value x, Value weight, Value bias, double eps, bool is_centred) {
  require_floating(x);
  require_factor("epsilon", eps);
  require(x.rank() > 0 && eps >= 0, "cannot normalise ", x, " with an epsilon of ", eps);
  const Values operands{x, broadcast_option(weight, x->type, x->extents),
                        broadcast_option(bias, x->type, x->extents)};
  return part(call(Kind::norm, operands, {.factor = eps, .is_centred = is_centred}), 0, x->type,
              x->extents);
}

Value attention(Value q, Value k, Value v, Value bias, Value mask, const Parameters& with) {
  require_floating(q);
  require_factor("scale", with.factor);
  require_factor("softcap", with.softcap);
  require(q.rank() == 4 && k.rank() == 4 && v.rank() == 4 && k->type == q->type &&
              v->type == q->type && leading(k->extents, 3) == leading(v->extents, 3) &&
              q.extent(0) == k.extent(0) && q.extent(3) == k.extent(3) && k.extent(1) > 0 &&
              q.extent(1) % k.extent(1) == 0 && with.softcap >= 0,
          "the queries ", q, ", keys ", k, " and values ", v, " do not go together");
  for (const Value heads : {k, v}) {
    require(heads.extent(3) >= 1 && heads.extent(3) <= most_head_dim, heads,
            " must have a head dimension of 1 to ", most_head_dim);
  }
  const Dims scores = with_extent(q->extents, 3, k.extent(2));
  const Dims extents = with_extent(q->extents, 3, v.extent(3));
  const Values operands{q, k, v, broadcast_option(bias, q->type, scores),
                        broadcast_option(mask, ElementType::boolean, scores)};
  if (count_of(scores) == 0) return expand(beside(q, 0), extents);
  return part(call(Kind::attention, operands, with), 0, q->type, extents);
}

Value gather(Value table, Value indices) {
  require_indices(table, indices);
  if (table->type == ElementType::boolean)
    return cast(gather(cast(table, ElementType::int32), indices), ElementType::boolean);
  return table->graph->add({Kind::gather,
                            table->type,
                            concatenated(indices->extents, trailing(table->extents, 1)),
                            {table, indices}});
}

Value scatter(Op op, Value table, Value indices, Value list) {
  require_indices(table, indices);
  const Dims row = trailing(table->extents, 1);
  require(list->type == table->type && list->extents == concatenated(indices->extents, row),
          "cannot scatter ", list, " at ", indices, " into ", table);
  if (list.size() == 0) return table;
  indices = reshape(indices, {indices.size()});
  list = reshape(list, concatenated(indices->extents, row));
  if (op == Op::copy) return overwritten(table, indices, list);

  Graph& graph = *table->graph;
  const ElementType type = table->type;
  if (op == Op::add && is_floating(type))
    return graph.add({Kind::scatter, type, table->extents, {table, indices, list}, {.op = op}});
  const ElementType wide = is_floating(type) ? ElementType::float64 : ElementType::int64;
  const Value matrix = as_matrix(cast(table, wide), 1);
  const Values operands{matrix, indices, as_matrix(cast(list, wide), 1)};
  return cast(reshape(graph.add({Kind::scatter, wide, matrix->extents, operands, {.op = op}}),
                      table->extents),
              type);
}

}  // namespace quern::detail::model
