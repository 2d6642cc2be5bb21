// Products and normalisations.
#include "core/model/onnx/operator.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail::model::onnx {
namespace {

Lowering gemm(Attributes& attributes) {
  const double alpha = attributes.real("alpha", 1);
  const double beta = attributes.real("beta", 1);
  const bool turns_a = attributes.flag("transA");
  const bool turns_b = attributes.flag("transB");
  return [=](const Arguments& in) {
    require(in[1].rank() == 2, in[1], " must be a matrix");
    const Value a = turns_a && in[0].rank() > 1 ? transpose(in[0]) : in[0];
    const Value product = matmul(a, turns_b ? transpose(in[1]) : in[1]) * alpha;
    return in[2] && beta != 0 ? product + expand(in[2] * beta, product->extents) : product;
  };
}

Operator norm_of_rows(std::string_view name, bool is_centred) {
  const auto load = [=](Attributes& attributes) -> Lowering {
    attributes.ignore({"stash_type"});  // statistics are in float at least
    const Index axis = attributes.integer("axis", -1);
    const double eps = attributes.real("epsilon", 1e-5F);
    return [=](const Arguments& in) {
      const Value x = in[0];
      const int dim = dimension(axis, x.rank());
      const auto as_rows = [&](Value tensor) {
        if (!tensor || dim == x.rank() - 1) return tensor;
        tensor = with_rank(tensor, x.rank());
        const Dims rows = leading(tensor->extents, dim);
        return reshape(expand(tensor, concatenated(rows, trailing(x->extents, dim))),
                       concatenated(rows, {count_of(trailing(x->extents, dim))}));
      };
      const Value y =
          norm(as_rows(x), as_rows(cast(in[1], x->type)), as_rows(in[2]), eps, is_centred);
      if (in.outputs == 1) return Values{reshape(y, x->extents)};

      Dims dims;
      for (int last = dim; last < x.rank(); ++last) dims.push_back(last);
      const Value wide = cast(x, real_type_of(x->type));
      const Value deviation = wide - mean(wide, dims);
      return Values{reshape(y, x->extents), mean(wide, dims),
                    1 / unary(Op::sqrt, mean(deviation * deviation, dims) + eps)};
    };
  };
  return {name, is_centred ? "xx?x" : "xx", load, is_centred ? 3U : 1U};
}

/// A vector along dimension 1 of `x`.
Value of_channels(Value vector, Value x) {
  require(x.rank() >= 2 && vector->extents == Dims{x.extent(1)}, vector,
          " must have an element for each channel of ", x);
  while (vector.rank() < x.rank() - 1) vector = unsqueeze(vector, -1);
  return cast(vector, x->type);
}

/// Before operator set 21, scale and bias have an element for each group.
Value group_norm(const Arguments& in, Index groups, double eps) {
  const Value x = in[0];
  require(x.rank() >= 2 && groups > 0 && x.extent(1) % groups == 0, x, " has no ", groups,
          " groups of channels");
  const Value rows = reshape(x, {x.extent(0), groups, count_of(trailing(x->extents, 1)) / groups});
  const Value normed = norm(rows, {}, {}, eps, true);
  const Value y = in[1].size() == x.extent(1) ? reshape(normed, x->extents) : normed;
  return reshape(y * of_channels(in[1], y) + of_channels(in[2], y), x->extents);
}

Lowering group_normalization(Attributes& attributes) {
  attributes.ignore({"stash_type"});
  const Index groups = attributes.integer("num_groups");
  const double eps = attributes.real("epsilon", 1e-5F);
  return [=](const Arguments& in) { return group_norm(in, groups, eps); };
}

Lowering instance_normalization(Attributes& attributes) {
  const double eps = attributes.real("epsilon", 1e-5F);
  return [=](const Arguments& in) { return group_norm(in, in[1].size(), eps); };
}

Lowering batch_normalization(Attributes& attributes) {
  const double eps = attributes.real("epsilon", 1e-5F);
  const double momentum = attributes.real("momentum", 0.9F);
  const bool is_training = attributes.flag("training_mode");
  return [=](const Arguments& in) {
    require(is_training || in.outputs == 1, "its statistics need training_mode");
    const Value x = in[0].rank() == 1 ? unsqueeze(in[0], 1) : in[0];
    Value centre = of_channels(in[3], x);
    Value variance = of_channels(in[4], x);
    Values outputs(1);
    if (is_training) {
      Dims dims{0};
      for (int dim = 2; dim < x.rank(); ++dim) dims.push_back(dim);
      centre = mean(x, dims);
      variance = mean((x - centre) * (x - centre), dims);
      for (const auto& [old, now] : std::vector{std::pair{in[3], centre}, {in[4], variance}})
        outputs.push_back(old * momentum +
                          cast(reshape(now, old->extents), old->type) * (1 - momentum));
    }
    const Value factor = of_channels(in[1], x) / unary(Op::sqrt, variance + eps);
    outputs[0] = reshape((x - centre) * factor + of_channels(in[2], x), in[0]->extents);
    return outputs;
  };
}

}  // namespace

Operators layer_operators() {
  return {
      {"MatMul", "xx", plain([](const Arguments& in) { return matmul(in[0], in[1]); })},
      {"Gemm", "xx?x", gemm},
      norm_of_rows("LayerNormalization", true),
      norm_of_rows("RMSNormalization", false),
      {"GroupNormalization", "xxx", group_normalization},
      {"InstanceNormalization", "xxx", instance_normalization},
      {"BatchNormalization", "xxxxx", batch_normalization, 3, 7},
  };
}

}  // namespace quern::detail::model::onnx
