// The attention of one subgroup's queries over the keys so far, in its registers. This is
// FlashAttention's recurrence. For each tile of keys `k` and values `v`,
//
//   s = rules(q k^T)
//   m' = max(m, rowmax(s))                                update_max
//   o = o * exp(m - m')                                   rescale
//   p = exp(s - m'),  l = l * exp(m - m') + rowsum(p)     exponentiate
//   o = o + p v
//
// and at the end the result is `o / l`, and its log-sum-exp `m + log(l)`. A schedule may overlap
// the steps with those of other tiles, and rescale before or after it exponentiates.
#pragma once

#include <type_traits>

#include "core/math/softmax_state.hpp"
#include "core/ops/attention/carry.hpp"
#include "core/tile/register_tile.hpp"

namespace quern::detail {

/// `Output` is a `RegisterTile`, and `Rules` are `ScoreRules`.
template <class Backend, class T, class Output, class Rules>
class AttentionState {
  using Real = RealOf<T>;
  using Row = SoftmaxState<Backend, Real>;
  static constexpr int lane_rows = Output::lane_rows;
  /// float16's weights go up to 2^15 and not to 1, so that many small ones do not round to nothing.
  static constexpr int lift = std::is_same_v<T, float16> ? 15 : 0;

 public:
  QUERN_INLINE AttentionState(const Rules& rules, int lane)
      : rules_(rules), scale_log2_(scale_log2_of(rules.pending_scale())), output_(lane) {}

  QUERN_INLINE Output& output() { return output_; }

  template <class Scores, class Position>
  QUERN_INLINE void update_max(Scores& scores, Position first_key) {
    rules_.apply(scores, first_key);
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      const Real largest = scores.fold_row(i, rows_[i].max, Larger<Backend>{});
      factors_[i] =
          rows_[i].update_max(Output::across_row(largest, Larger<Backend>{}), scale_log2_);
    }
  }

  template <class Scores, class Position>
  QUERN_INLINE void exponentiate(Scores& scores, Position first_key) {
    if constexpr (sizeof(T) == 2) {
      exponentiate_roughly(scores);
    } else {
      scores.update(
          [&](Real score, int i, int /*j*/) { return rows_[i].weight(score, scale_log2_); });
    }
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) rows_[i].sum = scores.fold_row(i, rows_[i].sum, Add{});
    rules_.drop(scores, first_key);
  }

  QUERN_INLINE void rescale() {
    output_.update([&](Real value, int i, int /*j*/) { return value * factors_[i]; });
  }

  /// Before a walk that will `carry`. There is a weight in scratch for each of these queries.
  QUERN_INLINE void start_carrying(CarriedWeight<Real>* weights) const {
    if (output_.member() != 0) return;
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) weights[output_.row(i)] = {lowest_finite<Real>, 0};
  }

  /// Carries the sums into `means`, or after the last keys brings them back. `lane` is worked out
  /// afresh, so that nothing of this takes a register in between.
  template <class Means>
  QUERN_INLINE void carry(CarriedWeight<Real>* weights, const Means& means, int lane,
                          bool is_last) {
    const bool keeps_weight = Output::member_of(lane) == 0;
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      Row& row = rows_[i];
      CarriedWeight<Real>& weight = weights[Output::row_of(lane, i)];
      const Real before = Output::across_row(
          keeps_weight ? weight.sum * row.weight(weight.max, scale_log2_) : 0, Add{});
      const Real recent = Output::across_row(row.sum, Add{});
      const Real after = is_last ? 0 : before + recent;
      const CarryStep<Backend, Real> step(before, after);
      if (keeps_weight) weight = {row.max, after};
      row.sum = keeps_weight ? recent - step.gained() : 0;
      output_.exchange_row(lane, i, means,
                           [&](Real sum, auto& mean) { return step.move(sum, mean); });
    }
  }

  /// Leaves the result in the output, and stores the log-sum-exp if this subgroup `records` it.
  QUERN_INLINE void finish(bool records = true) {
    finish_with([&](int query, Real maximum, Real sum) {
      if (records) rules_.record(query, maximum, sum);
    });
  }

  /// The same, but one lane calls `record(query, maximum, sum)` for each query.
  template <class Record>
  QUERN_INLINE void finish_with(const Record& record) {
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      const Real sum = Output::across_row(rows_[i].sum, Add{});
      factors_[i] = rules_.normaliser(sum);
      if (output_.col(0) == 0) record(output_.row(i), rows_[i].max, sum / (1 << lift));
    }
    rescale();
  }

 private:
  /// For weights that will be rounded to 16 bits. Only huge scores need their maximum taken off
  /// beforehand.
  template <class Scores>
  QUERN_INLINE void exponentiate_roughly(Scores& scores) const {
    Row origins[lane_rows];
    Real farthest = 0;
    QUERN_UNROLL
    for (int i = 0; i < lane_rows; ++i) {
      origins[i] = rows_[i];
      farthest = Backend::max(farthest, Backend::abs(rows_[i].max));
    }
    if (farthest * scale_log2_ > Row::rough_limit) {
      scores.update([&](Real score, int i, int /*j*/) { return score - rows_[i].max; });
      QUERN_UNROLL
      for (Row& origin : origins) origin.max = 0;
    }
    scores.update([&](Real score, int i, int /*j*/) {
      return origins[i].rough_weight(score, scale_log2_, lift);
    });
  }

  const Rules& rules_;
  Real scale_log2_;
  Row rows_[lane_rows];  ///< each sum is over this lane's keys
  Real factors_[lane_rows];
  Output output_;
};

}  // namespace quern::detail
