#include "core/ops/attention/backward/call.hpp"

#include <array>

#include "core/ops/attention/backward/problem.hpp"
#include "core/ops/attention/backward/repacking.hpp"
#include "core/runtime/broadcast_gradients.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

// The dimensions of `[batch, heads, rows, cols]`.
enum Dimension : std::uint8_t { of_batch, of_heads, of_rows, of_cols };

/// Which of an argument's last dimensions become those, counted from the last as -1; or 0 for none.
using Picks = std::array<int, 4>;

template <class Void>
void rearrange(BasicTensorRef<Void>& tensor, const Picks& picks) {
  Dims extents;
  Dims strides;
  for (const int dim : picks) {
    extents.push_back(dim == 0 ? 1 : extent_from_end(tensor, dim));
    strides.push_back(dim == 0 ? 0 : stride_from_end(tensor, dim));
  }
  tensor = tensor.with_layout(extents, strides);
}

template <class Ref>
void rearrange(std::optional<Ref>& tensor, const Picks& picks) {
  if (tensor) rearrange(*tensor, picks);
}

/// Gives every tensor those four dimensions. Packed sequences are one batch.
void make_regular(AttentionBackwardCall& call) {
  const bool is_packed = call.q_offsets.has_value();
  const auto all = [](const Picks& picks, auto&... tensors) { (rearrange(tensors, picks), ...); };
  AttentionTangents& tangents = call.tangents;
  AttentionSecondGradients& gradients = call.gradients;
  all(is_packed ? Picks{0, -2, -3, -1} : Picks{-4, -3, -2, -1}, call.q, call.k, call.v, call.out,
      call.upstream.result, tangents.q, tangents.k, tangents.v, gradients.q, gradients.k,
      gradients.v, gradients.grad_out);
  all(is_packed ? Picks{0, -1, -2, 0} : Picks{-3, -2, -1, 0}, call.lse, call.upstream.further,
      gradients.grad_lse);
  all(is_packed ? Picks{0, -2, 0, -1} : Picks{-4, -3, -2, -1}, call.options.bias, call.options.mask,
      tangents.bias, gradients.bias);
}

/// In the order of `AttentionSecondGradients`.
using Places = std::array<Gradient, 6>;

AttentionBackwardCall part_of(AttentionBackwardCall call, const Slab& slab, const Places& places) {
  for_each_operand(call, [&](TensorRef& operand) { operand = slab.of(operand); });
  if (call.order == 2) call.out = call.upstream.result;
  for (auto* option : {&call.lse, &call.upstream.further, &call.options.bias, &call.options.mask,
                       &call.tangents.bias})
    *option = slab.of(*option);
  const auto& [q, k, v, bias, grad_out, grad_lse] = places;
  call.gradients = {q, k, v, bias, grad_out, grad_lse};
  return call;
}

/// A kernel sums along a side on which the bias does not vary.
Dims extents_of_bias_terms(const AttentionBackwardCall& call) {
  Dims extents = call.out.extents();
  extents[of_cols] = call.k.extent(of_rows);
  if (const Gradient& bias = call.gradients.bias; !bias || bias->extent(of_rows) == 1) {
    extents[of_rows] = 1;
  } else if (bias->extent(of_cols) == 1) {
    extents[of_cols] = 1;
  }
  return extents;
}

bool sees_every_key(const AttentionProblem& problem) {
  const Index no_limit = problem.q.first.rows + problem.k.first.rows;
  return !problem.has_lengths() && min(problem.band.left, problem.band.right) == no_limit;
}

}  // namespace

void differentiate(const Executor& executor, AttentionBackwardCall call) {
  make_regular(call);
  const auto& [q, k, v, bias, grad_out, grad_lse] = call.gradients;
  if (call.out.size() == 0 || call.k.size() == 0) {
    for (const Gradient& gradient : {q, k, v, bias, grad_out, grad_lse})
      set_to_zero(executor, gradient);
    return;
  }
  const Index batches = call.out.extent(of_batch);
  const Index heads = call.out.extent(of_heads);
  const TensorRef dense = row_major(call.q);
  const auto for_each_batch = [&](const Gradient& gradient, const TensorRef& input) {
    Dims extents = input.extents();
    extents[of_batch] = batches;
    return Terms(gradient, extents, dense);
  };
  const std::array all{for_each_batch(q, call.q),
                       for_each_batch(k, call.k),
                       for_each_batch(v, call.v),
                       Terms(bias, extents_of_bias_terms(call), dense),
                       Terms(grad_out, call.out.extents(), dense),
                       Terms(grad_lse, grid_of(call.out.extents(), -1), dense)};
  const Dims grid{batches, call.k.extent(of_heads), 1, 1};
  const Repacking repacking(executor, call, grid);

  const auto solve = [&](const Slab& slab, const Places& places, Staging& staging) {
    repacking.run(part_of(call, slab, places), staging, [&](const AttentionBackwardCall& part) {
      AttentionBackwardProblem problem = problem_of(part);
      AttentionProblem& forward = problem.forward;
      forward.origin = {slab.first(-4) * heads + slab.first(-3) * forward.heads_per_key_head,
                        heads - forward.heads};
      Integers& lengths = forward.kv_lengths;
      advance(lengths.data, lengths.type, slab.first(-4) * lengths.stride);
      if (problem.of_scores && !sees_every_key(forward)) set_to_zero(executor, part.gradients.bias);
      enqueue(executor, problem);
    });
  };
  sum_terms(
      executor, grid, all, [&](const Slab& slab) { return repacking.bytes_in(slab); }, solve);
}

}  // namespace quern::detail
