// The attention of a few queries of one head over the keys so far: all of it but the two products.
// Its scores and its output lie along or across, as strands.hpp says. Each block of keys takes the
// steps
//
//   exponentiate(scores)   turns them into weights, and brings the output to the new maximum
//   output += weights * values
//
// The output and the sum of weights are `LongSums`. Once they have totals, the maximum follows the
// scores only when they have doubled the weights. Otherwise slowly rising scores would rescale the
// totals at every step, and the roundings of all those factors would add up.
#pragma once

#include <utility>

#include "backends/openmp/simd/vector/dropout.hpp"
#include "backends/openmp/simd/vector/long_sums.hpp"
#include "backends/openmp/simd/vector/strands.hpp"
#include "core/ops/attention/formula.hpp"
#include "core/ops/attention/query_blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// Where results go. A part of split attention keeps its maxima and sums apart, as `MergeProblem`
/// takes them.
struct AttentionOutputs {
  ElementType type;
  Heads<void> out;
  Heads<void> lse = {};
  Heads<void> maxima = {};
  Heads<void> sums = {};
};

/// Up to `count` of a block's queries, from `first` on.
inline QueryBlock<Index> some_queries(QueryBlock<Index> block, Index first, int count) {
  block.query_row += first;
  block.queries = clamp_to(block.queries - first, count);
  block.low += first;
  block.high += first;
  return block;
}

/// Room for a bias, a mask or dropout's draws, as large as any block of scores.
template <class Real>
struct ScoreBuffers {
  static constexpr Index most_scores = 8192;

  alignas(cache_line) Real operand[2 * most_scores];
  bool flags[most_scores];
};

/// The state of a strand of queries. The sum of their weights is the running one and the total
/// together.
template <class Real>
struct QueryState {
  Weights<Real> running;
  Lanes<Real> total;
};

template <class Real>
class QueryPanel {
  using V = Lanes<Real>;
  static constexpr Index carry_period = 16;

 public:
  /// `totals` is as large as `output`, and `states` has room for one for each strand.
  void start(const AttentionProblem& problem, const QueryBlock<Index>& block, bool across,
             Dense<Real> output, Real* totals, QueryState<Real>* states) {
    problem_ = &problem;
    block_ = block;
    across_ = across;
    has_output_ = false;
    const Strands<Real> lines = shape(problem.v.first.cols).lines();
    sums_ = {output, totals, lines.rows(), lines.length(), carry_period};
    states_ = states;
    for (Index strand = 0; strand < shape(0).count(); ++strand) {
      states[strand] = {Weights<Real>(), V{}};
    }
  }

  const QueryBlock<Index>& block() const { return block_; }
  Dense<Real> output() const { return sums_.running(); }

  /// What these queries have of a tensor with a row for each.
  template <class Void>
  Block<Void> rows_in(const Heads<Void>& tensor, ElementType type) const {
    return Block<Void>{tensor.first, type}
        .moved(block_.batch * tensor.batch_stride + block_.head * tensor.head_stride)
        .part(block_.query_row, 0, block_.queries, tensor.first.cols);
  }

  /// The product with the values will make so many `additions` to the output. Returns whether that
  /// has anything yet to add to.
  HWY_FLATTEN bool exponentiate(Dense<Real> scores, Index first_key, Index keys, Index additions,
                                ScoreBuffers<Real>& buffers) {
    const Strands<Real> strands = shape(keys);
    const Strands<Real> outputs = shape(problem_->v.first.cols);
    if (problem_->is_general()) apply_options(strands, scores, first_key, buffers);
    hide_outside_band(strands, scores, first_key);

    const bool carries = sums_.prepare_for(additions);
    const auto scale_log2 = static_cast<Real>(scale_log2_of(problem_->pending_scale()));
    for (Index strand = 0; strand < strands.count(); ++strand) {
      const Strand<Real> own = strands.of(scores, strand);
      Weights<Real> state = states_[strand].running;
      V& total = states_[strand].total;
      if (carries) carry(total, state.sum);
      V largest = strands.max([&](auto step) { return own[step]; });
      if (sums_.has_totals()) {
        largest = (largest - state.max) * scale_log2 < 1 ? state.max : largest;
      }
      const V factor = state.update_max(largest, scale_log2);
      state.sum += strands.sum([&](Index step) {
        const V weight = state.weight(own[step], scale_log2);
        own.set(step, weight);
        return weight;
      });
      states_[strand].running = state;
      if (has_output_ && Math::somewhere(factor != 1)) {
        total *= factor;
        rescale(outputs, output(), strand, factor);
        if (sums_.has_totals()) rescale(outputs, sums_.totals(), strand, factor);
      }
    }
    if (problem_->dropout.is_on()) drop(strands, scores, first_key, buffers);
    return std::exchange(has_output_, true);
  }

  void finish(const AttentionOutputs& to) const {
    const Strands<Real> outputs = shape(problem_->v.first.cols);
    if (!has_output_) outputs.map(output(), [&] { return V{}; });
    sums_.finish();
    const auto gain = static_cast<Real>(problem_->dropout.gain);
    const auto scale = static_cast<Real>(problem_->pending_scale());
    for (Index strand = 0; strand < outputs.count(); ++strand) {
      Weights<Real> state = states_[strand].running;
      state.sum += states_[strand].total;
      if (block_.is_bad) state.sum = spread<V>(not_a_number<Real>);
      rescale(outputs, output(), strand, state.normaliser(gain));
      const auto record = [&](const Heads<void>& tensor, V values) {
        outputs.record(values, strand, rows_in(tensor, real_type_of(to.type)));
      };
      if (to.lse) record(to.lse, state.log_sum_exp(scale));
      if (to.maxima) record(to.maxima, state.max);
      if (to.sums) record(to.sums, state.sum);
    }
    store_block<Real>(output(), outputs.oriented(rows_in(to.out, to.type)));
  }

 private:
  Strands<Real> shape(Index length) const { return {across_, block_.queries, length}; }

  HWY_INLINE static void rescale(const Strands<Real>& outputs, Dense<Real> sums, Index strand,
                                 V factor) {
    const Strand<Real> own = outputs.of(sums, strand);
    outputs.for_each_step([&](Index step) { own.set(step, own[step] * factor); });
  }

  /// Scales, caps, adds the bias, and puts -inf where the mask hides a key.
  HWY_NOINLINE HWY_FLATTEN void apply_options(const Strands<Real>& strands, Dense<Real> scores,
                                              Index first_key, ScoreBuffers<Real>& buffers) const {
    const AttentionProblem& problem = *problem_;
    const auto map = [&](const auto& function, auto... operands) {
      strands.map(scores, function, scores, operands...);
    };
    const auto operand = [&](const Heads<const void>& tensor, ElementType type) {
      const Source part =
          rows_in(tensor, type)
              .part(0, block_.key_row + first_key, strands.rows(), strands.length());
      return strands.view(part, buffers.operand);
    };
    if (problem.needs_scaled_scores()) {
      scale_scores<Math, V>(problem, map, [&](const auto& with) {
        map(with, operand(problem.bias, problem.bias_type));
      });
    }
    if (problem.mask) {
      map([&](V score, V flags) { return masked(score, flags != 0); },
          operand(problem.mask, ElementType::boolean));
    }
  }

  /// Key `j` of these is in the band of query `i` if `low <= j - i < high`.
  void hide_outside_band(const Strands<Real>& strands, Dense<Real> scores, Index first_key) const {
    const Index low = max(block_.low - first_key, -strands.rows());
    const Index high = min(block_.high - first_key, strands.length());
    if (low <= 1 - strands.rows() && high == strands.length()) return;

    const V lane = lanes_of(hn::Iota(Tag<Real>(), 0));
    const auto advance = static_cast<Real>(across_ ? 1 : lanes<Real>);
    const auto lowest = static_cast<Real>(low);
    const auto beyond = static_cast<Real>(high);
    for (Index strand = 0; strand < strands.count(); ++strand) {
      const Strand<Real> own = strands.of(scores, strand);
      V distance = across_ ? static_cast<Real>(-strand * lanes<Real>) - lane
                           : lane - static_cast<Real>(strand);
      for (Index step = 0; step < strands.steps(); ++step, distance += advance) {
        own.set(step, masked(masked(own[step], distance >= lowest), distance < beyond));
      }
    }
  }

  /// Zeroes the weights that dropout takes. The others' gain is left to the end.
  HWY_NOINLINE void drop(const Strands<Real>& strands, Dense<Real> weights, Index first_key,
                         ScoreBuffers<Real>& buffers) const {
    const AttentionProblem& problem = *problem_;
    const Index all_keys = problem.k.first.rows;
    const Index row =
        (block_.batch * problem.heads + block_.head) * problem.q.first.rows + block_.query_row;
    const Source kept = draw_kept(problem.dropout, row * all_keys + block_.key_row + first_key,
                                  strands.rows(), strands.length(), all_keys, 1, buffers.flags);
    strands.map(
        weights, [&](V weight, V flag) { return flag == 0 ? 0 : weight; }, weights,
        strands.view(kept, buffers.operand));
  }

  const AttentionProblem* problem_;
  QueryBlock<Index> block_;
  bool across_;
  bool has_output_;
  LongSums<Real> sums_;
  QueryState<Real>* states_;
};

/// Some keys or values of a block's sequence and head, which must lie in one page if there are
/// pages.
inline Source keys_in(const AttentionProblem& problem, const Heads<const void>& tensor,
                      const QueryBlock<Index>& block, Index first, Index count) {
  RunPlace<Index> place{block.batch, block.key_row + first};
  if (problem.pages) {
    place = problem.pages.slots[first];
    place.run = problem.pages.number(block.batch, place.run);
  }
  const Index head = block.head / problem.heads_per_key_head;
  return Source{tensor.first, problem.type}
      .moved(place.run * tensor.batch_stride + head * tensor.head_stride)
      .part(place.place, 0, count, tensor.first.cols);
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
