// Reductions, running sums and the softmaxes.
#include "core/model/onnx/operator.hpp"

namespace quern::detail::model::onnx {
namespace {

Value without_dims(Value x, const Dims& dims) {
  Dims extents = x->extents;
  for (const Index dim : dims) extents[dimension(dim, x.rank())] = -1;
  Dims rest;
  for (const Index extent : extents) {
    if (extent >= 0) rest.push_back(extent);
  }
  return reshape(x, rest);
}

/// The axes are an attribute in older operator sets.
Operator reduction(std::string_view name, Value (*reduce)(Value, const Dims&)) {
  return {name, "x?e", [=](Attributes& attributes) -> Lowering {
            const Dims listed = attributes.integers("axes");
            const bool keeps = attributes.flag("keepdims", true);
            const bool none_is_all = !attributes.flag("noop_with_empty_axes");
            return [=](const Arguments& in) {
              Dims dims = in[1] ? Dims(in.integers(1)) : listed;
              if (dims.size() == 0 && none_is_all) {
                for (int dim = 0; dim < in[0].rank(); ++dim) dims.push_back(dim);
              }
              const Value result = reduce(in[0], dims);
              return keeps ? result : without_dims(result, dims);
            };
          }};
}

template <Op Combine>
Value folded_by(Value x, const Dims& dims) {
  return fold(Combine, x, dims);
}

constexpr auto sum = folded_by<Op::add>;

/// For one whose steps might overflow 16 bits.
template <Value (*Reduce)(Value, const Dims&)>
Value in_float(Value x, const Dims& dims) {
  return cast(Reduce(widened(x), dims), x->type);
}

Value log_sum(Value x, const Dims& dims) { return unary(Op::log, sum(x, dims)); }

Value log_sum_exp(Value x, const Dims& dims) {
  const Value largest = fold(Op::maximum, x, dims);
  const Value shift = where(unary(Op::abs, largest) < infinity<double>, largest, 0);
  return log_sum(unary(Op::exp, x - shift), dims) + shift;
}

Value length(Value x, const Dims& dims) {
  const Value square = sum(x * x, dims);
  if (!is_floating(x->type))
    return cast(unary(Op::sqrt, cast(square, ElementType::float64)), x->type);
  return unary(Op::sqrt, square);
}

Operator position_of_extreme(std::string_view name, bool is_least) {
  return {name, "x", [=](Attributes& attributes) -> Lowering {
            const Index axis = attributes.integer("axis", 0);
            const bool keeps = attributes.flag("keepdims", true);
            const bool takes_last = attributes.flag("select_last_index");
            return [=](const Arguments& in) {
              Value x = in[0];
              if (is_least) x = is_floating(x->type) ? -x : -1 - x;
              const Index last = x.extent(dimension(axis, x.rank())) - 1;
              const Value position =
                  takes_last ? last - argmax(flip(x, axis), axis) : argmax(x, axis);
              return keeps ? position : squeeze(position, axis);
            };
          }};
}

/// In as many passes as the length has bits.
Lowering cumulative_sum(Attributes& attributes) {
  const bool is_exclusive = attributes.flag("exclusive");
  const bool is_reversed = attributes.flag("reverse");
  return [=](const Arguments& in) {
    require(in[1].size() == 1, "there must be one axis");
    const int dim = dimension(in.integers(1)[0], in[0].rank());
    const Index count = in[0].extent(dim);
    const auto shifted = [&](Value x, Index by) {
      return pad(slice(x, dim, 0, count - by), dim, by, 0, beside(x, 0));
    };
    Value x = widened(is_reversed ? flip(in[0], dim) : in[0]);
    if (is_exclusive && count > 0) x = shifted(x, 1);
    for (Index by = 1; by < count; by *= 2) x = x + shifted(x, by);
    return cast(is_reversed ? flip(x, dim) : x, in[0]->type);
  };
}

/// Before operator set 13, all dimensions from the axis on make one row.
Operator any_softmax(std::string_view name, bool is_log) {
  return {name, "x", [=](Attributes& attributes) -> Lowering {
            const bool flattens = attributes.opset() < 13;
            const Index axis = attributes.integer("axis", flattens ? 1 : -1);
            return [=](const Arguments& in) {
              const Value x = in[0];
              const int dim = dimension(axis, x.rank());
              if (!flattens || dim == x.rank() - 1) return softmax(x, dim, is_log);
              return reshape(softmax(as_matrix(x, dim), 1, is_log), x->extents);
            };
          }};
}

}  // namespace

Operators reduction_operators() {
  return {
      reduction("ReduceSum", sum),
      reduction("ReduceProd", folded_by<Op::multiply>),
      reduction("ReduceMin", folded_by<Op::minimum>),
      reduction("ReduceMax", folded_by<Op::maximum>),
      reduction("ReduceMean", mean),
      reduction("ReduceL1", [](Value x, const Dims& dims) { return sum(unary(Op::abs, x), dims); }),
      reduction("ReduceL2", in_float<length>),
      reduction("ReduceSumSquare", [](Value x, const Dims& dims) { return sum(x * x, dims); }),
      reduction("ReduceLogSum", in_float<log_sum>),
      reduction("ReduceLogSumExp", in_float<log_sum_exp>),
      position_of_extreme("ArgMax", false),
      position_of_extreme("ArgMin", true),
      {"CumSum", "xe", cumulative_sum},
      any_softmax("Softmax", false),
      any_softmax("LogSoftmax", true),
  };
}

}  // namespace quern::detail::model::onnx
