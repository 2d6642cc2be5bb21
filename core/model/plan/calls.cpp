#include "core/model/plan/calls.hpp"

#include "core/model/combine/problem.hpp"
#include "core/model/plan/names.hpp"
#include "core/model/plan/programs.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail::model {
namespace {

using Tensors = Step::Tensors;

/// Knows all of a node but its tensors, and outlives its graph.
struct Launch {
  void operator()(const Executor& executor, const Tensors& t) const {
    switch (kind) {
      case Kind::reduce:
        return reduce(executor, with.reduction, *t[0], *t[1], {.dim = with.dim});
      case Kind::matmul:
        return detail::matmul(executor, *t[0], *t[1], *t[4],
                              {.alpha = with.factor,
                               .beta = adds_to_result ? 1.0 : 0.0,
                               .bias = t[2] ? t[2] : t[3],
                               .activation = with.activation,
                               .precision = precision});
      case Kind::softmax:
        return (with.is_log ? log_softmax : detail::softmax)(executor, *t[0], *t[1],
                                                             {.dim = with.dim});
      case Kind::softmax_backward:
        return (with.is_log ? log_softmax_backward : softmax_backward)(
            executor, *t[1], *t[0], {.x = t[2]}, {.dim = with.dim});
      case Kind::gather:
        return detail::gather(executor, as_bits(*t[0]), *t[1], as_bits(*t[2]));
      case Kind::scatter:
        if (with.op == Op::add && is_floating(t[3]->type()))
          return scatter_add(executor, *t[2], *t[1], *t[3]);
        return combine(executor, *t[2], *t[1], *t[3]);
      case Kind::norm:
        return (with.is_centred ? layer_norm : rms_norm)(executor, *t[0], *t[3], of_norm(t, 4));
      case Kind::norm_backward:
        return (with.is_centred ? layer_norm_backward : rms_norm_backward)(
            executor, *t[3], *t[0], {.x = t[6], .weight = t[7], .bias = t[8]}, of_norm(t, 4));
      case Kind::attention:
        return detail::attention(executor, *t[0], *t[1], *t[2], *t[5], of_attention(t, t[6]));
      case Kind::attention_backward:
        return attention_backward(executor, *t[5], *t[0], *t[1], *t[2], *t[6],
                                  {.q = t[8], .k = t[9], .v = t[10], .bias = t[11]},
                                  of_attention(t, t[7]));
      default:
        return attention_double_backward(
            executor, {.q = t[6], .k = t[7], .v = t[8], .bias = t[9]}, *t[5], *t[0], *t[1], *t[2],
            {.q = t[10], .k = t[11], .v = t[12], .bias = t[13], .grad_out = t[14]},
            of_attention(t, {}));
    }
  }

  NormOptions of_norm(const Tensors& t, int mean) const {
    return {.weight = t[1], .bias = t[2], .eps = with.factor, .mean = t[mean], .rstd = t[mean + 1]};
  }

  AttentionOptions of_attention(const Tensors& t,
                                const std::optional<MutableTensorRef>& lse) const {
    return {.scale = with.factor,
            .causal = with.causal,
            .softcap = with.softcap,
            .bias = t[3],
            .mask = t[4],
            .lse = lse,
            .precision = precision};
  }

  void combine(const Executor& executor, const TensorRef& list, const TensorRef& indices,
               const MutableTensorRef& table) const {
    const IndexRange range{"Model", {"indices", indices}, table.extent(0)};
    enqueue_as<double>(
        executor, CombineProblem{.list = last_matrix(list.data(), list),
                                 .indices = {indices.data(), indices.stride(0), indices.type()},
                                 .table = last_matrix(table.data(), table),
                                 .op = with.op,
                                 .is_integer = !is_floating(table.type()),
                                 .range = &range});
  }

  Kind kind;
  Parameters with;
  Precision precision;
  bool adds_to_result;
};

std::string name_of_call(Value node) {
  const Parameters& with = node->with;
  constexpr std::array reductions{"sum", "mean", "max", "argmax"};
  std::string softmax = with.is_log ? "log_softmax" : "softmax";
  std::string norm = with.is_centred ? "layer_norm" : "rms_norm";
  // clang-format off
  switch (node->kind) {
    case Kind::reduce: return reductions.at(static_cast<int>(with.reduction));
    case Kind::softmax: return softmax;
    case Kind::softmax_backward: return softmax + "_backward";
    case Kind::gather: return "gather";
    case Kind::scatter: return "scatter_" + name_of(with.op, {});
    case Kind::norm: return norm;
    case Kind::norm_backward: return norm + "_backward";
    case Kind::attention: return "attention";
    case Kind::attention_backward: return "attention_backward";
    case Kind::attention_double_backward: return "attention_double_backward";
    default: break;
  }
  // clang-format on
  std::string name = "matmul";
  if (node.operand(2)) name += " bias";
  if (node.operand(3)) name += " residual";
  if (with.activation != Activation::none)
    name.append(" ").append(name_of(Op::activate, with.activation));
  return name;
}

}  // namespace

int results_of(Kind kind) {
  if (kind == Kind::norm || kind == Kind::norm_backward) return 3;
  if (kind == Kind::attention) return 2;
  if (kind == Kind::attention_backward) return 4;
  return kind == Kind::attention_double_backward ? 5 : 1;
}

Step call_step(Value node, std::vector<Place> tensors, Precision precision) {
  const int inputs = static_cast<int>(tensors.size()) - results_of(node->kind);
  const bool adds_to_result = node.is(Kind::matmul) && node.operand(3) && !tensors[3];
  const bool takes_indices = node.is(Kind::gather) || node.is(Kind::scatter);
  return {.name = name_of_call(node),
          .tensors = std::move(tensors),
          .inputs = inputs,
          .launch = Launch{node->kind, node->with, precision, adds_to_result},
          .origin = std::string(takes_indices ? node->origin.title : "")};
}

}  // namespace quern::detail::model
