// The Gather and Scatter families. Each indexes the rows of its data, with some dimensions merged.
#include "core/model/graph/known.hpp"
#include "core/model/onnx/operator.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail::model::onnx {
namespace {

Value from_the_start(Value indices, Index extent) {
  require(indices->type >= ElementType::int32, "the indices ", indices, " must be integers");
  indices = cast(indices, ElementType::int64);
  return where(indices < 0, indices + extent, indices);
}

/// The first dimensions of some data as one, and the positions there that `coordinates` name. A
/// coordinate outside its dimension gives one outside the table.
struct Rows {
  Rows(Value data, const Values& coordinates) {
    const auto count = static_cast<int>(coordinates.size());
    require(count >= 1 && count <= data.rank(), data, " does not have ", count,
            " dimensions to index");
    table = reshape(data, concatenated({count_of(leading(data->extents, count))},
                                       trailing(data->extents, count)));
    for (int dim = 0; dim < count; ++dim) {
      const Index extent = data.extent(dim);
      const Value own = from_the_start(coordinates[dim], extent);
      const Value is_inside = both(0 <= own, own < extent);
      indices = count == 1 ? own : where(is_inside, dim == 0 ? own : indices * extent + own, -1);
    }
  }

  Value table;
  Value indices;
};

/// Those of GatherND: the last dimension of `indices` lists the coordinates after the batches'.
Rows rows_by_tuples(Value data, Value indices, Index batches) {
  require(
      batches >= 0 && batches < min(indices.rank(), data.rank()) && indices.extent(-1) <= max_rank,
      "cannot index ", data, " with ", indices);
  const Dims extents = without_last(indices->extents);
  Values coordinates;
  for (int dim = 0; dim < batches; ++dim) {
    require(data.extent(dim) == 1 || data.extent(dim) == extents[dim], data, " and ", indices,
            " differ in their batches");
    coordinates.push_back(
        positions_along(*data->graph, with_extent(extents, dim, data.extent(dim)), dim));
  }
  for (Index i = 0; i < indices.extent(-1); ++i) coordinates.push_back(select_at(indices, -1, i));
  Rows rows(data, coordinates);
  rows.indices = expand(rows.indices, extents);
  return rows;
}

/// Those of GatherElements. Where the indices only repeat along whole last dimensions, as those of
/// a graph network do, these stay rows.
Rows rows_by_elements(Value data, Value indices, Index axis) {
  require(indices.rank() == data.rank(), data, " and ", indices, " differ in rank");
  const int own = dimension(axis, data.rank());
  int count = data.rank();
  while (count > own + 1 && unexpanded(indices).extent(-1) == 1 &&
         indices.extent(-1) == data.extent(count - 1) && indices.extent(-1) > 0) {
    indices = select_at(indices, -1, 0);
    --count;
  }
  Values coordinates;
  for (int dim = 0; dim < count; ++dim)
    coordinates.push_back(dim == own ? indices
                                     : positions_along(*data->graph, indices->extents, dim));
  Rows rows(data, coordinates);
  rows.indices = expand(rows.indices, indices->extents);
  return rows;
}

/// The slice that has the same elements, if the host knows that there is one.
Value as_slice(Value data, int dim, Value indices) {
  const std::optional<Words> words = words_of(indices);
  if (!words || words->empty() || indices.rank() > 1) return {};
  const Index first = words->front().bits;
  for (Index i = 0; const auto [index] : *words) {
    require(is_below(index, data.extent(dim)), "the index ", index, " is outside ", data);
    if (index != first + i++) return {};
  }
  return indices.rank() == 0 ? select_at(data, dim, first)
                             : slice(data, dim, first, indices.size());
}

Lowering gather_along(Attributes& attributes) {
  return [axis = attributes.integer("axis", 0)](const Arguments& in) {
    const int dim = dimension(axis, in[0].rank());
    const Value indices = from_the_start(in[1], in[0].extent(dim));
    if (const Value view = as_slice(in[0], dim, indices)) return view;
    Value result = gather(move_dimension(in[0], dim, 0), indices);
    for (int i = 0; i < dim; ++i) result = move_dimension(result, indices.rank() + i, i);
    return result;
  };
}

Lowering gather_tuples(Attributes& attributes) {
  return [batches = attributes.integer("batch_dims", 0)](const Arguments& in) {
    const Rows rows = rows_by_tuples(in[0], in[1], batches);
    return gather(rows.table, rows.indices);
  };
}

Lowering gather_elements(Attributes& attributes) {
  return [axis = attributes.integer("axis", 0)](const Arguments& in) {
    const Rows rows = rows_by_elements(in[0], in[1], axis);
    return gather(rows.table, rows.indices);
  };
}

class Scatter {
 public:
  explicit Scatter(Attributes& attributes)
      : reduction_(attributes.choice("reduction", {"none", "add", "mul", "max", "min", "mean"})) {}

  Value operator()(const Rows& rows, const Arguments& in) const {
    constexpr Op ops[] = {Op::copy, Op::add, Op::multiply, Op::maximum, Op::minimum, Op::add};
    Value result = scatter(ops[reduction_], rows.table, rows.indices, in[2]);
    if (reduction_ == averages) {
      const Value count = scatter(Op::add, filled(result, 1), rows.indices, filled(in[2], 1));
      if (!is_floating(result->type))
        result = where(result < 0, result - count + 1, result);  // down
      result = result / count;
    }
    return reshape(result, in[0]->extents);
  }

 private:
  static constexpr int averages = 5;

  int reduction_;
};

Lowering scatter_tuples(Attributes& attributes) {
  return [scatter = Scatter(attributes)](const Arguments& in) {
    return scatter(rows_by_tuples(in[0], in[1], 0), in);
  };
}

Lowering scatter_elements(Attributes& attributes) {
  return [axis = attributes.integer("axis", 0), scatter = Scatter(attributes)](
             const Arguments& in) { return scatter(rows_by_elements(in[0], in[1], axis), in); };
}

Value fill_where(const Arguments& in) {
  Value mask = cast(in[1], ElementType::boolean);
  require(mask.rank() <= in[0].rank() && leading(in[0]->extents, mask.rank()) == mask->extents,
          mask, " is no mask for ", in[0]);
  while (mask.rank() < in[0].rank()) mask = unsqueeze(mask, -1);
  return where(mask, cast(reshape(in[2], {}), in[0]->type), in[0]);
}

Lowering one_hot(Attributes& attributes) {
  return [axis = attributes.integer("axis", -1)](const Arguments& in) {
    require(in[1].size() == 1 && in[2]->extents == Dims{2}, "it takes one depth and two values");
    const double depth = in.reals(1)[0];
    require(depth >= 0 && depth <= most_elements, "the depth ", depth, " is no extent");
    const auto classes = static_cast<Index>(depth);
    const Value hot = unsqueeze(from_the_start(cast(in[0], ElementType::int64), classes), axis);
    const int dim = dimension(axis, hot.rank());
    const Value all = positions_along(in.graph, with_extent(hot->extents, dim, classes), dim);
    return where(equal(hot, all), select_at(in[2], 0, 1), select_at(in[2], 0, 0));
  };
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Gather", "xx", gather_along},
      {"GatherND", "xx", gather_tuples},
      {"GatherElements", "xx", gather_elements},
      {"ScatterND", "xxx", scatter_tuples},
      {"ScatterElements", "xxx", scatter_elements},
      {"Scatter", "xxx", scatter_elements},
      {"OneHot", "xex", one_hot, 1, 11},
      {masked_fill, "xxx", plain(fill_where)},
  };
}

}  // namespace quern::detail::model::onnx
