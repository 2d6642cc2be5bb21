// The operators that rearrange, cut, join or make a tensor.
#include <algorithm>
#include <cmath>

#include "core/model/graph/known.hpp"
#include "core/model/onnx/operator.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail::model::onnx {
namespace {

/// A negative position counts from `extent`.
Index position_within(Index position, Index extent, Index low, Index high) {
  return max(low, min(position < 0 ? position + extent : position, high));
}

Lowering shape(Attributes& attributes) {
  const Index start = attributes.integer("start", 0);
  const Index end = attributes.integer("end", max_rank);
  return [=](const Arguments& in) {
    const Index rank = in[0].rank();
    const Index first = position_within(start, rank, 0, rank);
    Values extents{integers(in.graph, {})};
    for (Index dim = first; dim < position_within(end, rank, first, rank); ++dim)
      extents.push_back(integers(in.graph, {in[0]->extents.begin() + dim, 1}));
    return concat(extents, 0);
  };
}

Value size(const Arguments& in) {
  return literal(in.graph, ElementType::int64, {}, {{in[0].size()}});
}

Lowering reshape_to(Attributes& attributes) {
  return [zero_copies = !attributes.flag("allowzero")](const Arguments& in) {
    const Value x = in[0];
    Dims extents = in.integers(1);
    // What is copied counts as 1 for the extent that is open, as it may be an empty batch.
    Dims rest = x->extents;
    Dims others = extents;
    for (int dim = 0; dim < min(extents.size(), x.rank()); ++dim) {
      if (!zero_copies || extents[dim] != 0) continue;
      extents[dim] = x.extent(dim);
      rest[dim] = others[dim] = 1;
    }
    const auto open = static_cast<int>(std::ranges::find(extents, -1) - extents.begin());
    if (open < extents.size())
      extents[open] = count_of(rest) / max(count_of(without(others, open)), 1);
    return reshape(x, extents);
  };
}

Lowering flatten(Attributes& attributes) {
  return [axis = attributes.integer("axis", 1)](const Arguments& in) {
    const int rank = in[0].rank();
    return as_matrix(in[0], axis == rank ? rank : dimension(axis, rank));
  };
}

/// In ascending order.
Integers sorted_dimensions(Integers axes, int rank) {
  for (Index& axis : axes) axis = dimension(axis, rank);
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is named twice");
  return axes;
}

Lowering squeeze_axes(Attributes& attributes) {
  return [listed = attributes.integers("axes")](const Arguments& in) {
    Value x = in[0];
    Integers axes = sorted_dimensions(in[1] ? in.integers(1) : listed, x.rank());
    for (int dim = 0; dim < x.rank() && listed.empty() && (!in[1] || in[1].size() == 0); ++dim) {
      if (x.extent(dim) == 1) axes.push_back(dim);
    }
    for (; !axes.empty(); axes.pop_back()) x = squeeze(x, axes.back());
    return x;
  };
}

Lowering unsqueeze_axes(Attributes& attributes) {
  return [listed = Dims(attributes.integers("axes"))](const Arguments& in) {
    Value x = in[0];
    const Dims axes = in[1] ? Dims(in.integers(1)) : listed;
    for (const Index dim : sorted_dimensions({axes.begin(), axes.end()}, x.rank() + axes.size()))
      x = unsqueeze(x, dim);
    return x;
  };
}

Lowering transpose_axes(Attributes& attributes) {
  return [order = Dims(attributes.integers("perm"))](const Arguments& in) {
    Dims reversed;
    for (int dim = in[0].rank() - 1; dim >= 0; --dim) reversed.push_back(dim);
    return permute(in[0], order.size() > 0 ? order : reversed);
  };
}

Lowering concatenate(Attributes& attributes) {
  return [axis = attributes.integer("axis")](const Arguments& in) { return concat(in.all, axis); };
}

Lowering split(Attributes& attributes) {
  attributes.ignore({"num_outputs"});
  const Index axis = attributes.integer("axis", 0);
  return [=, listed = attributes.integers("split")](const Arguments& in) {
    const Index extent = in[0].extent(dimension(axis, in[0].rank()));
    const auto parts = static_cast<Index>(in.outputs);
    const Integers given = in[1] ? in.integers(1) : listed;
    require(given.empty() || given.size() == in.outputs, "each output needs a length");
    Values pieces;
    Index first = 0;
    for (Index i = 0; i < parts; ++i) {
      const Index count = given.empty() ? min(divide_up(extent, parts), extent - first) : given[i];
      require(count >= 0, "the length ", count, " is negative");
      pieces.push_back(slice(in[0], axis, first, count));
      first += count;
    }
    require(first == extent, "the lengths do not add up to ", extent);
    return pieces;
  };
}

Value slice_axes(const Arguments& in) {
  Value x = in[0];
  const Integers starts = in.integers(1);
  const Integers ends = in.integers(2);
  const Integers axes = in.integers(3);
  const Integers steps = in[4] ? in.integers(4) : Integers(starts.size(), 1);
  require(ends.size() == starts.size() && steps.size() == starts.size() &&
              (!in[3] || axes.size() == starts.size()),
          "its starts, ends, axes and steps differ in number");
  for (Index i = 0; i < std::ssize(starts); ++i) {
    const int dim = dimension(in[3] ? axes[i] : i, x.rank());
    const Index extent = x.extent(dim);
    const Index step = std::clamp(steps[i], -most_elements, most_elements);
    require(step != 0, "a step is zero");
    const Index back = step < 0 ? 1 : 0;
    const Index first = position_within(starts[i], extent, 0, extent - back);
    const Index end = position_within(ends[i], extent, -back, extent - back);
    const Index distance = extent == 0 ? 0 : max(step < 0 ? first - end : end - first, 0);
    x = slice(x, dim, first, divide_up(distance, std::abs(step)), step);
  }
  return x;
}

Value tile(const Arguments& in) {
  Value x = in[0];
  const Integers repeats = in.integers(1);
  require(std::ssize(repeats) == x.rank(), x, " needs one repeat for each dimension");
  for (int dim = 0; dim < x.rank(); ++dim) {
    const Dims extents = with_extent(x->extents, dim, checked_product(x.extent(dim), repeats[dim]));
    if (extents == x->extents) continue;
    const Value once = unsqueeze(x, dim);
    x = reshape(expand(once, with_extent(once->extents, dim, repeats[dim])), extents);
  }
  return x;
}

Value expand_to(const Arguments& in) {
  return expand(in[0], broadcast(in[0]->extents, in.integers(1)));
}

Lowering constant_of_shape(Attributes& attributes) {
  return [element = attributes.element("value")](const Arguments& in) {
    return expand(literal(in.graph, element.first, {}, {element.second}), in.integers(0));
  };
}

Lowering range(Attributes& attributes) {
  attributes.ignore({"stash_type"});
  return [](const Arguments& in) {
    for (const Value bound : in.all)
      require(bound.size() == 1 && bound->type == in[0]->type,
              "it takes three numbers of one type");
    const ElementType type = in[0]->type;
    const ElementType wide = is_floating(type) ? ElementType::float64 : ElementType::int64;
    const Value start = cast(reshape(in[0], {}), wide);
    const Value step = cast(reshape(in[2], {}), wide);
    const std::optional<double> distance = uniform_number(cast(in[1], wide) - start);
    const double count = std::ceil(distance.value_or(not_a_number<double>) / in.reals(2)[0]);
    require(std::abs(count) <= most_elements, "it must have a known length of at most 2^48");
    return cast(start + cast(iota(in.graph, max(static_cast<Index>(count), 0)), wide) * step, type);
  };
}

/// For each element of a matrix, its column less its row.
Value diagonal_numbers(Value x) {
  require(x.rank() >= 2, x, " is no matrix");
  const Dims plane = trailing(x->extents, x.rank() - 2);
  return positions_along(*x->graph, plane, 1) - positions_along(*x->graph, plane, 0);
}

Lowering eye_like(Attributes& attributes) {
  const Index k = attributes.integer("k", 0);
  const bool has_type = attributes.has("dtype");
  const ElementType type = has_type ? attributes.type("dtype") : ElementType{};
  return [=](const Arguments& in) {
    require(in[0].rank() == 2, in[0], " is no matrix");
    return cast(equal(diagonal_numbers(in[0]), k), has_type ? type : in[0]->type);
  };
}

Lowering triangle(Attributes& attributes) {
  return [is_upper = attributes.flag("upper", true)](const Arguments& in) {
    const Value x = in[0];
    const Value diagonal = diagonal_numbers(x);
    const Value k = in[1] ? reshape(in[1], {}) : beside(diagonal, 0);
    return where(is_upper ? k <= diagonal : diagonal <= k, x, 0);
  };
}

}  // namespace

Operators shape_operators() {
  return {
      {"Shape", "s", shape},
      {"Size", "s", plain(size)},
      {"Reshape", "xe", reshape_to},
      {"Flatten", "x", flatten},
      {"Squeeze", "x?e", squeeze_axes},
      {"Unsqueeze", "x?e", unsqueeze_axes},
      {"Transpose", "x", transpose_axes},
      {"Concat", "x*", concatenate},
      {"Split", "x?e", split, most_nodes},
      {"Slice", "xee?ee", plain(slice_axes)},
      {"Tile", "xe", plain(tile)},
      {"Expand", "xe", plain(expand_to)},
      {"ConstantOfShape", "e", constant_of_shape},
      {"Range", "eee", range},
      {"EyeLike", "s", eye_like},
      {"Trilu", "x?x", triangle},
  };
}

}  // namespace quern::detail::model::onnx
