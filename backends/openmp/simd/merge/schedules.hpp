// Merges attention over separate keys. A task is some columns of one row, whose parts it reads
// once.
#pragma once

#include "backends/openmp/simd/vector/long_sums.hpp"
#include "backends/openmp/simd/vector/positions.hpp"
#include "backends/openmp/simd/vector/strands.hpp"
#include "core/ops/merge/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
struct MergeBuffers {
  static constexpr Index width = 256;

  alignas(cache_line) Real sums[width];
  alignas(cache_line) Real totals[width];
  alignas(cache_line) Real part[width];
};

/// Merges as many columns from `col` on as the buffers hold.
template <class Real>
void merge_columns(const MergeProblem& problem, const Offsets<4>& offsets, Index col,
                   MergeBuffers<Real>& buffers) {
  using V = Lanes<Real>;
  constexpr Index width = MergeBuffers<Real>::width;
  constexpr Index carry_period = 8;
  const Source outs = Source{problem.outs, problem.partial_type}.moved(offsets[0]);
  const Strands<Real> row(false, 1, min(width, outs.cols - col));
  const auto part_of = [&](const void* statistics, Index part) {
    return static_cast<const Real*>(statistics)[offsets[1] + part * problem.lse_stride];
  };

  const auto scale = static_cast<Real>(problem.scale);
  Weights<Real> weights;
  for (Index part = 0; part < outs.rows; ++part) {
    weights.max = Math::max(weights.max, spread<V>(part_of(problem.lses, part)));
  }
  const Dense<Real> sums{buffers.sums, 0};
  LongSums<Real> long_sums(sums, buffers.totals, 1, row.length(), carry_period);
  V total_weight = V{};
  row.map(sums, [&] { return V{}; });
  for (Index part = 0; part < outs.rows; ++part) {
    const Real lse = part_of(problem.lses, part);
    const Real sum = problem.sums == nullptr ? 1 : part_of(problem.sums, part);
    if (lse == -infinity<Real> || sum == 0) continue;
    if (long_sums.prepare_for(1)) carry(total_weight, weights.sum);
    const V weight = weights.weight_of({spread<V>(lse), spread<V>(sum)}, scale_log2_of(scale));
    weights.sum += weight;
    row.map(
        sums, [&](V so_far, V values) { return so_far + weight * values; }, sums,
        view(outs.part(part, col, 1, width), Dense<Real>{buffers.part, 0}));
  }
  long_sums.finish();
  weights.sum += total_weight;

  const V factor = weights.normaliser();
  row.map(
      sums, [&](V values) { return values * factor; }, sums);
  const Sink out{{problem.out, 1, outs.cols, 0, problem.out_stride}, problem.type};
  store_block<Real>(sums, out.moved(offsets[3]).part(0, col, 1, width));
  if (problem.lse == nullptr || col != 0) return;
  static_cast<Real*>(problem.lse)[offsets[2]] = weights.log_sum_exp(scale)[0];
}

inline double nanoseconds_of(const MergeProblem& problem) {
  const double parts = static_cast<double>(problem.rows.count) * double(problem.outs.rows + 1);
  return parts * static_cast<double>(problem.outs.cols + 64) / 6;
}

template <class Real>
void schedule(const Threads& threads, const MergeProblem& problem) {
  constexpr Index width = MergeBuffers<Real>::width;
  const Index pieces = divide_up(problem.outs.cols, width);
  const auto work = [&](Index first, Index last, Scratch& scratch) {
    for_each_piece(problem.rows, pieces, first, last, [&](const Offsets<4>& offsets, Index piece) {
      merge_columns(problem, offsets, piece * width, scratch.as<MergeBuffers<Real>>());
    });
  };
  threads.share(problem.label, problem.rows.count * pieces, nanoseconds_of(problem), work);
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
