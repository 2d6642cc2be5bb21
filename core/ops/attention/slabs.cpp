#include "core/ops/attention/slabs.hpp"

#include <cstdlib>

namespace quern::detail {
namespace {

using Halves = std::array<AttentionProblem, 2>;

/// Moves the tensors that have a row for each query.
void skip_queries(AttentionProblem& problem, Index sequences, Index heads) {
  const auto skip = [&](auto& tensor, ElementType type) {
    advance(tensor.first.data, type, sequences * tensor.batch_stride + heads * tensor.head_stride);
  };
  skip(problem.q, problem.type);
  skip(problem.out, problem.type);
  skip(problem.lse, real_type_of(problem.type));
  skip(problem.bias, problem.bias_type);
  skip(problem.mask, ElementType::boolean);
  problem.origin.first_head = problem.head_number(sequences, heads);
}

/// Only the device knows where packed sequences begin.
std::optional<Halves> halve_sequences(const AttentionProblem& problem) {
  if (problem.sequences == 1 || problem.q_offsets) return std::nullopt;
  Halves halves{problem, problem};
  auto& [head, tail] = halves;
  const Index first = head.sequences = problem.sequences / 2;
  tail.sequences -= first;
  skip_queries(tail, first, 0);
  advance(tail.kv_lengths.data, tail.kv_lengths.type, first * tail.kv_lengths.stride);
  if (problem.pages) {
    advance(tail.pages.numbers.data, tail.pages.numbers.type, first * tail.pages.sequence_stride);
  } else {
    advance(tail.k.first.data, problem.type, first * tail.k.batch_stride);
    advance(tail.v.first.data, problem.type, first * tail.v.batch_stride);
  }
  return halves;
}

/// Between groups, if there are several.
std::optional<Halves> halve_heads(const AttentionProblem& problem) {
  if (problem.heads == 1) return std::nullopt;
  const Index key_head = problem.heads / problem.heads_per_key_head / 2;
  const Index first = key_head > 0 ? key_head * problem.heads_per_key_head : problem.heads / 2;
  Halves halves{problem, problem};
  const auto keep = [&](AttentionProblem& half, Index heads) {
    half.heads = heads;
    half.heads_per_key_head = min(problem.heads_per_key_head, heads);
    half.origin.other_heads += problem.heads - heads;
  };
  auto& [head, tail] = halves;
  keep(head, first);
  keep(tail, problem.heads - first);
  skip_queries(tail, 0, first);
  advance(tail.k.first.data, problem.type, key_head * tail.k.head_stride);
  advance(tail.v.first.data, problem.type, key_head * tail.v.head_stride);
  return halves;
}

}  // namespace

AttentionPlan::AttentionPlan(const AttentionProblem& given, const AttentionOffer& offer)
    : problem(given), choice(choose(problem, offer)) {
  for (int tensor = 0; tensor <= attention_output; ++tensor) {
    if (choice.repacks[tensor]) copies[tensor].emplace(stack_of(problem, tensor), bytes);
  }
  if (choice.sharing.is_split()) split = KeySplit(problem, choice.sharing, bytes);
}

AttentionProblem AttentionPlan::copy_in(const Executor& executor, void* workspace) const {
  AttentionProblem on_copies = problem;
  for (int tensor = 0; tensor <= attention_output; ++tensor) {
    const std::optional<Repacked>& copy = copies[tensor];
    if (!copy) continue;
    if (tensor != attention_output) copy->fill(executor, choice.label.operation, workspace);
    replace(on_copies, tensor, copy->in(workspace));
  }
  return on_copies;
}

void AttentionPlan::copy_out(const Executor& executor, void* workspace) const {
  const std::optional<Repacked>& copy = copies[attention_output];
  if (copy) copy->write_back(executor, choice.label.operation, workspace);
}

std::vector<AttentionPlan> slabs_of(const AttentionPlan& whole, const OfferFor& offer_for) {
  std::vector<AttentionPlan> slabs;
  std::vector<AttentionPlan> pending{whole};
  const auto is_halved = [&](const AttentionPlan& plan, const std::optional<Halves>& halves) {
    if (!halves) return false;
    const AttentionPlan tail(halves->back(), offer_for(halves->back()));
    if (tail.bytes > plan.bytes / 8 * 7) return false;  // it is mostly what the halves share
    pending.push_back(tail);
    pending.emplace_back(halves->front(), offer_for(halves->front()));
    return true;
  };
  while (!pending.empty()) {
    const AttentionPlan plan = pending.back();
    pending.pop_back();
    if (plan.bytes <= workspace_limit()) {
      slabs.push_back(plan);
      continue;
    }
    // Cutting the coarser axis leaves the copies their long runs.
    const AttentionProblem& problem = plan.problem;
    std::array cuts{halve_sequences(problem), halve_heads(problem)};
    if (std::abs(problem.k.head_stride) > std::abs(problem.k.batch_stride)) cuts[0].swap(cuts[1]);
    if (is_halved(plan, cuts[0]) || is_halved(plan, cuts[1])) continue;

    // Not even one head's copies fit, so the kernels take the tensors where they lie.
    AttentionOffer offer = offer_for(problem);
    offer.gains_from_packs = false;
    slabs.emplace_back(problem, offer);
  }
  return slabs;
}

}  // namespace quern::detail
