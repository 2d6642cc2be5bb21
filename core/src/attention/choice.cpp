#include "core/src/attention/choice.hpp"

#include <algorithm>

namespace quern::detail {
namespace {

constexpr int out = AttentionChoice::out;

bool warpgroups_hold(const AttentionProblem& problem) {
  return problem.widest_dim() <= 256 && problem.k.first.rows > 0 && problem.is_small();
}

}  // namespace

AttentionChoice choose(const AttentionProblem& problem, const AttentionOffer& offer) {
  const Index queries = problem.mean_queries();
  const Index keys = problem.mean_keys();
  std::array<bool, 4> are_loose{};
  for (int tensor = 0; tensor <= out; ++tensor) {
    are_loose[tensor] = !stack_of(problem, tensor).has_packed_rows();
  }
  // Rows that are contiguous but misaligned are slow to stage; those that are strided are far
  // worse.
  const bool is_strided = problem.k.first.col_stride > 1 || problem.v.first.col_stride > 1;
  const double scores = double(problem.sequences * problem.heads) * double(queries) * double(keys);
  const bool is_worth_repacking =
      offer.gains_from_packs && scores >= 0x1p18 && (is_strided || queries >= 64);

  const std::string_view operation = problem.q_offsets ? "attention_varlen" : "attention";
  AttentionChoice choice{AttentionSchedule::tiles, {operation, "tiles"}};
  const bool fills_warpgroups = queries > 64 || keys >= 512;
  const bool are_packed = !are_loose[0] && !are_loose[1] && !are_loose[2];
  if (offer.has_warpgroups && warpgroups_hold(problem) &&
      take_schedule("warpgroups", fills_warpgroups && (are_packed || is_worth_repacking))) {
    choice = {AttentionSchedule::warpgroups, {operation, "warpgroups"}, are_loose};
  } else if (take_schedule("short_tiles", queries <= offer.short_queries && keys <= 128)) {
    choice = {AttentionSchedule::short_tiles, {operation, "short_tiles"}};
  }
  if (is_worth_repacking) choice.repacks = are_loose;
  if (take_schedule("repack", false)) choice.repacks.fill(true);
  // Every kernel can store any strides. A copy would write the rows that no packed sequence has.
  const bool has_rows = problem.out.first.col_stride <= 1 && !take_schedule("repack", false);
  if (has_rows || problem.q_offsets) choice.repacks[out] = false;
  return choice;
}

Stack stack_of(const AttentionProblem& problem, int tensor) {
  const auto of = [&](const auto& heads, Index count) {
    const auto& [data, rows, cols, row_stride, col_stride] = heads.first;
    return Stack{problem.type,
                 {data, rows, cols, row_stride, col_stride},
                 {.rank = 2,
                  .axes = {{count, {heads.head_stride}},
                           {problem.q_offsets ? 1 : problem.sequences, {heads.batch_stride}}}}};
  };
  if (tensor == out) return of(problem.out, problem.heads);
  if (tensor == 0) return of(problem.q, problem.heads);
  return of(tensor == 1 ? problem.k : problem.v, problem.heads / problem.heads_per_key_head);
}

void replace(AttentionProblem& problem, int tensor, const Stack& copy) {
  const auto place = [&](auto& heads) {
    heads.first.data = const_cast<void*>(copy.first.data);
    heads.first.row_stride = copy.first.row_stride;
    heads.first.col_stride = copy.first.col_stride;
    heads.head_stride = copy.batches.axes[0].strides[0];
    heads.batch_stride = copy.batches.axes[1].strides[0];
  };
  if (tensor == out) return place(problem.out);
  place(tensor == 0 ? problem.q : tensor == 1 ? problem.k : problem.v);
}

}  // namespace quern::detail
