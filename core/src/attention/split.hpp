// The partial results, in the workspace, of attention whose keys are shared out.
#pragma once

#include <quern/detail/entry_points.hpp>

#include "core/kernels/attention_problem.hpp"
#include "core/kernels/merge_problem.hpp"
#include "core/src/schedule.hpp"

namespace quern::detail {

class KeySplit {
 public:
  /// As `PartialResults` describes them.
  struct Arrays {
    void* outs;
    void* maxima;
    void* sums;
    PartRange* ranges;
  };

  /// The keys stay whole.
  KeySplit() = default;

  /// Reserves the next `bytes` of the workspace, and adds its own to them.
  KeySplit(const AttentionProblem& problem, Index shares, Index& bytes);

  Index shares() const { return shares_; }
  Arrays in(void* workspace) const;

  /// Enqueues the kernel that turns them into the problem's outputs.
  void merge(const Executor& executor, const Label& label, const AttentionProblem& problem,
             void* workspace) const;

 private:
  Index shares_ = 0;

  // Where the arrays begin.
  Index outs_ = 0;
  Index maxima_ = 0;
  Index sums_ = 0;
  Index ranges_ = 0;
};

}  // namespace quern::detail
