// Hands a problem to the SIMD kernels, with the threads of the caller's instance. Where there is
// Highway, a host space has this in place of backends/instantiate.hpp.
#pragma once

#include <type_traits>

#include "backends/openmp/backend.hpp"
#include "backends/openmp/simd/targets.hpp"
#include "core/ops/attention/offsets.hpp"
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

template <class T, class Space, class Problem>
void enqueue_on(const Space& exec, const Problem& problem) {
  check_on_host<openmp::Backend<Space>>(exec, problem);
  const auto solve = [&] { simd::solve<RealOf<T>>(ThreadsOf(exec), problem); };
  if constexpr (std::is_same_v<Problem, AttentionProblem>) {
    attend_on_host(
        problem, [&] { openmp::Backend<Space>::await_queue(exec); }, solve);
  } else {
    solve();
  }
}

}  // namespace quern::detail
