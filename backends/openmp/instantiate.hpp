// Hands a problem to the SIMD kernels, with the threads of the caller's instance. Where there is
// Highway, a host space has this in place of backends/instantiate.hpp.
#pragma once

#include <atomic>
#include <type_traits>

#include "backends/openmp/backend.hpp"
#include "backends/openmp/simd/targets.hpp"
#include "core/ops/attention/backward/offsets.hpp"
#include "core/runtime/enqueue.hpp"
#include "core/runtime/indices.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {

template <class Space>
class ThreadsOf final : public simd::Threads {
 public:
  explicit ThreadsOf(const Space& exec) : exec_(exec) {}

  Index count() const override { return openmp::threads_of(exec_); }

  void share(const Label& label, Index tasks, double nanoseconds, simd::Work work) const override {
    openmp::share(exec_, text_of(label), tasks, nanoseconds, work);
  }

  void with_workspace(Index bytes, simd::Callback<void*> use) const override {
    use(workspace_of<openmp::Backend<Space>>(exec_, bytes).data());
  }

 private:
  const Space& exec_;
};

/// The threads share many. If one is bad, the caller's looks for it again, and throws.
inline void check_indices(const simd::Threads& threads, const IndexRange& range) {
  const Index count = range.indices.tensor.size();
  if (count < 1 << 16) return range.check();
  const Index parts = threads.count();
  std::atomic<bool> has_fault = false;
  threads.share({range.operation, "indices"}, parts, static_cast<double>(count) / 4,
                [&](Index first, Index last, simd::Scratch& /*scratch*/) {
                  for (Index part = first; part < last; ++part) {
                    if (!range.holds_in(part, parts)) has_fault = true;
                  }
                });
  if (has_fault) range.check();
}

template <class T, class Space, class Problem>
void enqueue_on(const Space& exec, const Problem& problem) {
  if constexpr (HasIndices<Problem>) {
    openmp::Backend<Space>::await_queue(exec);
    check_indices(ThreadsOf(exec), *problem.range);
  }
  const auto solve = [&] { simd::solve<RealOf<T>>(ThreadsOf(exec), problem); };
  if constexpr (std::is_same_v<Problem, AttentionProblem> ||
                std::is_same_v<Problem, AttentionBackwardProblem>) {
    attend_on_host(
        problem, [&] { openmp::Backend<Space>::await_queue(exec); }, solve);
  } else {
    solve();
  }
}

}  // namespace quern::detail
