// The partial results, in the workspace, of attention whose keys are shared out.
#pragma once

#include <quern/detail/entry_points.hpp>

#include "core/ops/attention/key_shares.hpp"
#include "core/ops/attention/problem.hpp"
#include "core/ops/merge/problem.hpp"
#include "core/runtime/schedule.hpp"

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

  /// It begins `bytes` into the workspace, and adds its own size to them.
  KeySplit(const AttentionProblem& problem, KeySharing sharing, Index& bytes);

  KeySharing sharing() const { return sharing_; }
  Arrays in(void* workspace) const;

  /// The problem that has these as its outputs, if they are equal parts.
  AttentionProblem in_parts(const AttentionProblem& problem, void* workspace) const;

  /// Enqueues the kernel that turns them into the problem's outputs.
  void merge(const Executor& executor, const Label& label, const AttentionProblem& problem,
             void* workspace) const;

 private:
  KeySharing sharing_;

  // Where the arrays begin.
  Index outs_ = 0;
  Index maxima_ = 0;
  Index sums_ = 0;
  Index ranges_ = 0;
};

}  // namespace quern::detail
