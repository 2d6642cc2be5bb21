// Hands every operation to the SIMD kernels, with the threads of the caller's instance. Where there
// is Highway, a host space has this in place of the operations' own instantiate.cpp.
#include <algorithm>
#include <memory>
#include <string_view>
#include <type_traits>

#include <Kokkos_Core.hpp>

#include "backends/openmp/shares.hpp"
#include "backends/openmp/simd/targets.hpp"
#include "backends/select.hpp"
#include "core/src/attention/offsets.hpp"
#include "core/src/enqueue.hpp"
#include "core/src/workspace.hpp"

namespace quern::detail {
namespace simd {

template <class Space>
class ThreadsOf final : public Threads {
 public:
  explicit ThreadsOf(const Space& exec) : exec_(exec) {}

  Index count() const override { return exec_.concurrency(); }

  void share(const Label& label, Index tasks, double nanoseconds, Work work) const override {
    constexpr double shortest_share = 3000;
    constexpr Index shares_of_thread = 16;
    const auto most = static_cast<double>(std::min(tasks, count() * shares_of_thread));
    const auto shares =
        static_cast<int>(std::max(std::min(nanoseconds / shortest_share, most), 1.));
#ifdef QUERN_WITH_OPENMP
    if constexpr (std::is_same_v<Space, Kokkos::OpenMP>) {
      if (shares == 1 || !openmp::may_fork()) {
        return openmp::on_calling_thread(exec_, text_of(label),
                                         [&] { work(0, tasks, own_scratch()); });
      }
    }
#endif
    const int teams = std::min(shares, exec_.concurrency());
    Shares all(tasks, shares, teams);
    Policy policy(exec_, teams, 1);
    policy.set_chunk_size(1).set_scratch_size(1, Kokkos::PerTeam(sizeof(Scratch) + cache_line));
    Kokkos::parallel_for(text_of(label), policy, Taker{&all, work});
    // The kernel refers to this thread's stack, and of the host spaces HPX alone returns early.
    if (std::string_view(Space::name()) == "HPX") exec_.fence("quern::share");
  }

  void with_workspace(Index bytes, Callback<void*> use) const override {
    use(workspace_of<BackendFor<Space>>(exec_, bytes).data());
  }

 private:
  using Policy = Kokkos::TeamPolicy<Space>;

  struct Taker {
    void operator()(const typename Policy::member_type& team) const {
      void* const scratch = team.team_scratch(1).get_shmem_aligned(sizeof(Scratch), cache_line);
      shares->take(team.league_rank(), work, *static_cast<Scratch*>(scratch));
    }

    Shares* shares;
    Work work;
  };

  /// For work outside any Kokkos team.
  static Scratch& own_scratch() {
    thread_local const auto scratch = std::make_unique_for_overwrite<Scratch>();
    return *scratch;
  }

  const Space& exec_;
};

}  // namespace simd

template <class Space, class Problem>
void enqueue_on(const Space& exec, const Problem& problem) {
  const auto solve = [&] { simd::chosen_target().solve(simd::ThreadsOf(exec), &problem); };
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
