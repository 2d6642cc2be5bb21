// Runs a kernel, as core/base/team.hpp describes one, as a Kokkos::TeamPolicy.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <string>
#include <type_traits>

#include <Kokkos_Core.hpp>

#include "backends/portable/allocator.hpp"
#include "backends/portable/subgroup.hpp"
#include "core/base/team.hpp"

namespace quern::detail::portable {

template <class Member>
concept OverlapsEarlierWork = requires(const Member& member) {
  member.await_inputs();
};

template <class Kernel>
concept StartsEarly = Kernel::starts_early;

/// What a kernel sees of its team. `Lanes` is the back end's `Subgroup`.
template <class Lanes, class Member, int Threads>
class Team {
 public:
  QUERN_INLINE Team(const Member& member, Index first_rank)
      : member_(member), first_rank_(first_rank) {}

  /// Which of the launch's teams this is.
  QUERN_INLINE Index rank() const { return first_rank_ + member_.league_rank(); }

  QUERN_INLINE int thread() const { return in_range(member_.team_rank()); }

  // The same, but worked out `afresh`.
  QUERN_INLINE Index rank_afresh() const {
    return first_rank_ + Lanes::afresh(member_.league_rank());
  }
  QUERN_INLINE int thread_afresh() const { return in_range(Lanes::afresh(member_.team_rank())); }

  QUERN_INLINE void barrier() const { member_.team_barrier(); }

  QUERN_INLINE void await_inputs() const {
    if constexpr (OverlapsEarlierWork<Member>) member_.await_inputs();
  }

 private:
  static constexpr unsigned range = std::bit_ceil(unsigned{Threads});

  /// The remainder changes nothing, but tells the compiler the range.
  QUERN_INLINE static int in_range(int thread) {
    return static_cast<int>(static_cast<unsigned>(thread) % range);
  }

  const Member& member_;
  Index first_rank_;
};

/// The same for a team of one.
struct LoneThread {
  QUERN_INLINE Index rank() const { return team; }
  QUERN_INLINE static int thread() { return 0; }
  QUERN_INLINE Index rank_afresh() const { return team; }
  QUERN_INLINE static int thread_afresh() { return 0; }
  QUERN_INLINE static void barrier() {}
  QUERN_INLINE static void await_inputs() {}

  Index team;
};

template <class Lanes, class Kernel>
struct TeamFunctor {
  using Scratch = typename Kernel::Scratch;

  template <class Member>
  QUERN_INLINE void operator()(const Member& member) const {
    const auto run = [&](Scratch& scratch) {
      if constexpr (Kernel::threads == 1) {
        kernel(LoneThread{first_rank + member.league_rank()}, scratch);
      } else {
        kernel(Team<Lanes, Member, Kernel::threads>(member, first_rank), scratch);
      }
    };
    if constexpr (std::is_empty_v<Scratch>) {
      Scratch nothing;
      run(nothing);
    } else {
      // Asking for no bytes gives the start of the scratch with no test for exhaustion, so the
      // compiler still knows which memory the pointer is in.
      char* start = static_cast<char*>(member.team_scratch(0).get_shmem(0));
      const auto padding = -reinterpret_cast<std::uintptr_t>(start) % alignof(Scratch);
      run(*reinterpret_cast<Scratch*>(start + padding));
    }
  }

  Kernel kernel;
  Index first_rank;
};

/// Calls `launch(first_rank, count)` until `teams` teams are covered. Every back end's grid holds
/// 2^30 threads.
template <class Kernel, class Launch>
void for_each_grid(Index teams, const Launch& launch) {
  constexpr Index most = (Index{1} << 30) / Kernel::threads;
  for (Index first = 0; first < teams; first += most) {
    launch(first, static_cast<int>(min(teams - first, most)));
  }
}

template <class Space, class Lanes = Subgroup>
struct Launcher {
  /// Whether the calling thread can read what the kernels read.
  static constexpr bool runs_on_host = is_host<Space>;

  /// If so, this lets it read what earlier kernels wrote.
  static void await_queue([[maybe_unused]] const Space& exec) {
    if constexpr (!is_synchronous<Space>) exec.fence("quern::await_queue");
  }

  /// How many teams it takes, at least, to occupy the hardware.
  static int processors(const Space& exec) { return exec.concurrency(); }

  /// The most scratch that a kernel should ask for by its shape, and the most teams in a cluster.
  static Index most_scratch(const Space& /*exec*/) { return 0; }
  static int largest_cluster(const Space& /*exec*/) { return 1; }

  /// The most that one team can have, where some tiles of the tuning tables need more.
  static Index largest_scratch(const Space& /*exec*/) { return std::numeric_limits<Index>::max(); }

  /// Work on one queue is ordered, so it can share a workspace.
  static KokkosAllocator<Space> allocator_of(const Space& exec) {
    return KokkosAllocator<Space>(exec.impl_instance_id());
  }

  /// Enqueues `teams` teams of `kernel` on `exec`, and shows them to Kokkos Tools as `label`.
  /// `Bound` is the second of the launch bounds.
  template <class Kernel, int Bound = Kernel::resident_teams>
  static void launch(const Space& exec, const std::string& label, Index teams,
                     const Kernel& kernel) {
    using Functor = TeamFunctor<Lanes, Kernel>;
    // A light-weight functor travels as a kernel argument, whatever its size, and so neither
    // blocks the host nor defeats graph capture.
    using Policy = Kokkos::TeamPolicy<Space, Kokkos::LaunchBounds<Kernel::threads, Bound>,
                                      Kokkos::Experimental::WorkItemProperty::HintLightWeight_t>;
    using Scratch = typename Kernel::Scratch;
    const TeamShape shape = shape_of(kernel);
    const Index padding = std::is_empty_v<Scratch> ? 0 : alignof(Scratch);
    for_each_grid<Kernel>(teams, [&](Index first_rank, int count) {
      Policy policy(exec, count, shape.threads);
      policy.set_scratch_size(0, Kokkos::PerTeam(shape.scratch_bytes + padding));
      Kokkos::parallel_for(label, policy, Functor{kernel, first_rank});
    });
  }
};

}  // namespace quern::detail::portable
