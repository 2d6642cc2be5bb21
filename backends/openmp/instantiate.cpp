// Hands every operation to the SIMD kernels, with the threads of the caller's instance. Where there
// is Highway, a host space has this in place of the operations' own instantiate.cpp.
#include <type_traits>

#include <Kokkos_Core.hpp>

#include "backends/openmp/launch.hpp"
#include "backends/openmp/simd/targets.hpp"
#include "backends/select.hpp"
#include "core/ops/attention/offsets.hpp"
#include "core/runtime/enqueue.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {
namespace simd {

template <class Space>
class ThreadsOf final : public Threads {
 public:
  explicit ThreadsOf(const Space& exec) : exec_(exec) {}

  Index count() const override { return exec_.concurrency(); }

  void share(const Label& label, Index tasks, double nanoseconds, Work work) const override {
    openmp::share(exec_, text_of(label), tasks, nanoseconds, work);
  }

  void with_workspace(Index bytes, Callback<void*> use) const override {
    use(workspace_of<BackendFor<Space>>(exec_, bytes).data());
  }

 private:
  const Space& exec_;
};

}  // namespace simd

template <class Space, class Problem>
void enqueue_on(const Space& exec, const Problem& problem) {
  const auto solve = [&] { simd::chosen_solver()(simd::ThreadsOf(exec), &problem); };
  if constexpr (std::is_same_v<Problem, AttentionProblem>) {
    attend_on_host(exec, problem, solve);
  } else {
    solve();
  }
}

template void enqueue_on(const QUERN_SPACE&, const AxpbyProblem&);
template void enqueue_on(const QUERN_SPACE&, const SoftmaxProblem&);
template void enqueue_on(const QUERN_SPACE&, const NormProblem&);
template void enqueue_on(const QUERN_SPACE&, const PermuteProblem&);
template void enqueue_on(const QUERN_SPACE&, const MatmulProblem&);
template void enqueue_on(const QUERN_SPACE&, const AttentionProblem&);
template void enqueue_on(const QUERN_SPACE&, const LabelledMerge&);

}  // namespace quern::detail
