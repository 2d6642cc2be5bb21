#include "core/ops/attention/backward/call.hpp"

#include <array>

#include "core/ops/attention/backward/problem.hpp"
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

template <class Void>
Heads<Void> heads_of(const std::optional<BasicTensorRef<Void>>& tensor) {
  if (!tensor) return {};
  return {last_matrix(tensor->data(), *tensor), stride_from_end(*tensor, -4),
          stride_from_end(*tensor, -3)};
}

Target target_of(const Gradient& terms) {
  return terms ? Target{heads_of(terms), terms->type()} : Target{};
}

/// In the order of `AttentionSecondGradients`.
using Places = std::array<Gradient, 6>;

AttentionBackwardProblem problem_of(const AttentionBackwardCall& call, const Slab& slab,
                                    const Places& places) {
  AttentionOptions options = call.options;
  options.bias = slab.of(options.bias);
  options.mask = slab.of(options.mask);
  options.lse.reset();
  const auto as_written = [&](const TensorRef& saved) {
    return slab.of(MutableTensorRef(const_cast<void*>(saved.data()), saved.type(), saved.memory(),
                                    saved.extents(), saved.strides()));
  };
  AttentionProblem forward = dense_problem(slab.of(call.q), slab.of(call.k), slab.of(call.v),
                                           as_written(call.out), options);
  if (call.lse) forward.lse = heads_of(Gradient(as_written(*call.lse)));
  const Index heads = call.out.extent(of_heads);
  forward.origin = {slab.first(-4) * heads + slab.first(-3) * forward.heads_per_key_head,
                    heads - forward.heads};
  Integers& lengths = forward.kv_lengths;
  advance(lengths.data, lengths.type, slab.first(-4) * lengths.stride);
  if (call.q_offsets) {
    forward.sequences = call.q_offsets->size() - 1;
    forward.q_offsets = {call.q_offsets->data(), call.q_offsets->stride(0), call.q_offsets->type()};
    forward.kv_offsets = {call.kv_offsets->data(), call.kv_offsets->stride(0),
                          call.kv_offsets->type()};
  }

  const auto tangent = [&](const std::optional<TensorRef>& given, Heads<const void> none) {
    none.first.cols = 0;
    return given ? heads_of(slab.of(given)) : none;
  };
  const auto& [q, k, v, bias, grad_out, grad_lse] = places;
  AttentionBackwardProblem problem{
      .operation = call.operation,
      .type = forward.type,
      .order = call.order,
      .forward = forward,
      .sides = {{{forward.q, heads_of(std::optional(slab.of(call.upstream.result))),
                  tangent(call.tangents.q, forward.q)},
                 target_of(q),
                 target_of(grad_out),
                 {}},
                {{forward.k, forward.v, tangent(call.tangents.k, forward.k),
                  tangent(call.tangents.v, forward.v)},
                 target_of(k),
                 target_of(v),
                 {}}},
      .grad_lse = heads_of(slab.of(call.upstream.further)),
      .bias_tangent = heads_of(slab.of(call.tangents.bias)),
      .of_scores = {},
      .of_grad_lse = target_of(grad_lse)};
  problem.bias_tangent.first.rows = forward.q.first.rows;
  problem.bias_tangent.first.cols = forward.k.first.rows;

  if (!bias) return problem;
  if (bias->extent(of_rows) == 1 && bias->extent(of_cols) == forward.k.first.rows) {
    Target& of_keys = problem.sides[key_side].of_bias = target_of(bias);
    of_keys.first = of_keys.first.transposed();
  } else {
    (bias->extent(of_cols) == 1 ? problem.sides[query_side].of_bias : problem.of_scores) =
        target_of(bias);
  }
  return problem;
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
  const auto for_each_batch = [&](const Gradient& gradient, const TensorRef& input) {
    Dims extents = input.extents();
    extents[of_batch] = batches;
    return Terms(gradient, extents, input);
  };
  const Dims scores = extents_of_bias_terms(call);
  const TensorRef row_major = call.q.with_layout(scores, {4, 3, 2, 1});  // only its order counts
  const std::array all{for_each_batch(q, call.q),
                       for_each_batch(k, call.k),
                       for_each_batch(v, call.v),
                       Terms(bias, scores, row_major),
                       Terms(grad_out, call.out.extents(), call.out),
                       Terms(grad_lse, grid_of(call.out.extents(), -1), call.out)};
  sum_terms(executor, {batches, call.k.extent(of_heads), 1, 1}, all,
            [&](const Slab& slab, const Places& places) {
              const AttentionBackwardProblem problem = problem_of(call, slab, places);
              if (problem.of_scores && !sees_every_key(problem.forward))
                set_to_zero(executor, places[3]);
              enqueue(executor, problem);
            });
}

}  // namespace quern::detail
