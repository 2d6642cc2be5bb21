// Sums whose error does not grow with their length. The kernels add blocks of terms to a running
// sum in plain arithmetic. After a few such additions it is carried into a total, and starts again
// from that addition's rounding error, as in Kahan's compensated summation:
//
//   total, running = two_sum(total, running)
//
// A sum that is too short for a carry never touches its total.
#pragma once

#include "backends/openmp/simd/vector/blocks.hpp"
#include "core/math/compensated_sum.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// The totals of a block of running sums.
template <class Real>
class LongSums {
 public:
  LongSums() = default;

  /// `room` is as large as `running`. They are due for a carry after `period` additions.
  LongSums(Dense<Real> running, Real* room, Index rows, Index cols, Index period)
      : running_(running),
        totals_{room, running.pitch},
        rows_(rows),
        cols_(cols),
        period_(period) {}

  Dense<Real> running() const { return running_; }
  Dense<Real> totals() const { return totals_; }
  bool has_totals() const { return has_totals_; }

  /// Call it before each running sum gets so many more additions. Returns whether it has carried.
  HWY_INLINE bool prepare_for(Index additions) {
    const bool is_due = additions_ > 0 && additions_ + additions > period_;
    if (is_due) {
      carry_all(*this);
      has_totals_ = true;
      additions_ = 0;
    }
    additions_ += additions;
    return is_due;
  }

  /// Leaves the whole sums of up to `count` rows from `first` on in the running ones.
  HWY_INLINE void finish(Index first, Index count) const {
    if (!has_totals_) return;
    for (Index row = first; row < min(first + count, rows_); ++row) {
      for (Index col = 0; col < cols_; col += lanes<Real>) {
        store(load(totals_[row] + col) + load(running_[row] + col), running_[row] + col);
      }
    }
  }

  HWY_INLINE void finish() const { finish(0, rows_); }

 private:
  /// It takes a copy, so that the caller's may stay in registers.
  HWY_NOINLINE static void carry_all(const LongSums sums) {
    for (Index row = 0; row < sums.rows_; ++row) {
      for (Index col = 0; col < sums.cols_; col += lanes<Real>) {
        auto total = lanes_of(sums.has_totals_ ? load(sums.totals_[row] + col) : zeros<Real>());
        auto running = lanes_of(load(sums.running_[row] + col));
        carry(total, running);
        store(vector_of(total), sums.totals_[row] + col);
        store(vector_of(running), sums.running_[row] + col);
      }
    }
  }

  Dense<Real> running_;
  Dense<Real> totals_;
  Index rows_;
  Index cols_;
  Index period_;
  Index additions_ = 0;
  bool has_totals_ = false;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
