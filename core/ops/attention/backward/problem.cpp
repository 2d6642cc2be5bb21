// From a backward call of attention to its canonical problem.
#include "core/ops/attention/backward/problem.hpp"

#include "core/ops/attention/backward/call.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail {
namespace {

template <class Void>
Heads<Void> heads_of(const BasicTensorRef<Void>& tensor) {
  return {last_matrix(tensor.data(), tensor), stride_from_end(tensor, -4),
          stride_from_end(tensor, -3)};
}

Heads<const void> heads_or_none(const std::optional<TensorRef>& tensor) {
  return tensor ? heads_of(*tensor) : Heads<const void>{};
}

Target target_of(const Gradient& terms) {
  return terms ? Target{heads_of(*terms), terms->type()} : Target{};
}

MutableTensorRef as_written(const TensorRef& saved) {
  return {const_cast<void*>(saved.data()), saved.type(), saved.memory(), saved.extents(),
          saved.strides()};
}

AttentionProblem forward_of(const AttentionBackwardCall& call) {
  AttentionOptions options = call.options;
  options.lse.reset();
  AttentionProblem forward = dense_problem(call.q, call.k, call.v, as_written(call.out), options);
  if (call.lse) forward.lse = heads_of(as_written(*call.lse));
  if (call.q_offsets) {
    const auto integers_of = [](const TensorRef& offsets) {
      return Integers{offsets.data(), offsets.stride(0), offsets.type()};
    };
    forward.sequences = call.q_offsets->size() - 1;
    forward.q_offsets = integers_of(*call.q_offsets);
    forward.kv_offsets = integers_of(*call.kv_offsets);
  }
  return forward;
}

}  // namespace

AttentionBackwardProblem problem_of(const AttentionBackwardCall& call) {
  const AttentionProblem forward = forward_of(call);
  const auto tangent = [](const std::optional<TensorRef>& given, Heads<const void> none) {
    none.first.cols = 0;
    return given ? heads_of(*given) : none;
  };
  const auto& [q, k, v, bias, grad_out, grad_lse] = call.gradients;
  const SideTensors queries{
      .operands = {forward.q, heads_of(call.upstream.result), tangent(call.tangents.q, forward.q)},
      .of_vectors = target_of(q),
      .of_values = target_of(grad_out)};
  const SideTensors keys{.operands = {forward.k, forward.v, tangent(call.tangents.k, forward.k),
                                      tangent(call.tangents.v, forward.v)},
                         .of_vectors = target_of(k),
                         .of_values = target_of(v)};
  AttentionBackwardProblem problem{.operation = call.operation,
                                   .type = forward.type,
                                   .order = call.order,
                                   .forward = forward,
                                   .sides = {queries, keys},
                                   .grad_lse = heads_or_none(call.upstream.further),
                                   .bias_tangent = heads_or_none(call.tangents.bias),
                                   .of_grad_lse = target_of(grad_lse)};
  problem.bias_tangent.first.rows = forward.q.first.rows;
  problem.bias_tangent.first.cols = forward.k.first.rows;

  const Target terms = target_of(bias);
  if (terms.first.rows == 1 && terms.first.cols == forward.k.first.rows) {
    problem.sides[key_side].of_bias = terms;
    problem.sides[key_side].of_bias.first = terms.first.transposed();
  } else {
    (terms.first.cols == 1 ? problem.sides[query_side].of_bias : problem.of_scores) = terms;
  }
  return problem;
}

}  // namespace quern::detail
