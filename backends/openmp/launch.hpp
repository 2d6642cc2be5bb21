// Shares a kernel's tasks out over the threads of a host space, each with scratch of its own. That
// is not Kokkos' team scratch, which Kokkos frees twice once it has failed to grow.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>

#include <Kokkos_Core.hpp>

#include <quern/config.hpp>

#include "backends/openmp/fork.hpp"
#include "backends/openmp/shares.hpp"
#include "backends/portable/launch.hpp"

#ifdef QUERN_WITH_OPENMP
#include "backends/openmp/regions.hpp"
#endif

namespace quern::detail::openmp {

template <class Space>
int threads_of(const Space& exec) {
  return exec.concurrency();
}

#ifdef QUERN_WITH_OPENMP
/// Kokkos 4's `concurrency()` is static, and answers for the default instance.
inline int threads_of(const Kokkos::OpenMP& exec) { return exec.impl_thread_pool_size(); }
#endif

/// It lives as long as the thread. Null while there is no memory for it.
inline Scratch* own_scratch() {
  thread_local std::unique_ptr<Scratch> scratch;
  if (!scratch) scratch.reset(new (std::nothrow) Scratch);
  return scratch.get();
}

[[noreturn]] inline void lack_scratch() {
  throw std::runtime_error("quern: there is no memory for a thread's scratch");
}

/// A thread that has no scratch leaves its shares to the others.
struct Taker {
  void operator()(int thread) const {
    if (Scratch* const scratch = own_scratch()) shares->take(thread, work, *scratch);
  }

  Shares* shares;
  Work work;
};

template <class Space>
void run_shares(const Space& exec, const std::string& label, Index tasks, int shares, Work work) {
  using Policy = Kokkos::RangePolicy<Space, Kokkos::IndexType<int>>;
  const int threads = std::min(shares, threads_of(exec));
  Shares all(tasks, shares, threads);
  Kokkos::parallel_for(label, Policy(exec, 0, threads).set_chunk_size(1), Taker{&all, work});
  // The kernel refers to this thread's stack.
  if constexpr (!portable::is_synchronous<Space>) exec.fence("quern::share");
  if (all.are_untouched()) lack_scratch();
}

#ifdef QUERN_WITH_OPENMP
/// The calling thread does all the work where waking the others would take longer, and inside a
/// parallel region that cannot nest, where Kokkos would abort.
inline void run_shares(const Kokkos::OpenMP& exec, const std::string& label, Index tasks,
                       int shares, Work work) {
  if (shares > 1 && threads_of(exec) > 1 && may_open_region()) {
    return with_live_team([&] {
      require_room_for_team(threads_of(exec));
      run_shares<Kokkos::OpenMP>(exec, label, tasks, shares, work);
    });
  }
  Scratch* const scratch = own_scratch();
  if (scratch == nullptr) lack_scratch();
  on_calling_thread(exec, label, [&] { work(0, tasks, *scratch); });
}
#endif

/// As `Threads::share`. Without memory for any thread, it throws and has done no task.
template <class Space>
void share(const Space& exec, const std::string& label, Index tasks, double nanoseconds,
           Work work) {
  constexpr double shortest_share = 3000;
  constexpr Index shares_of_thread = 16;
  const auto most = static_cast<double>(std::min(tasks, threads_of(exec) * shares_of_thread));
  const auto shares = static_cast<int>(std::max(std::min(nanoseconds / shortest_share, most), 1.));
  run_shares(exec, label, tasks, shares, work);
}

template <class Space>
concept HasInternalInstance = requires(const Space& exec) {
  exec.impl_internal_space_instance();
};

/// For the portable kernels, whose teams are single threads on the host.
template <class Space>
struct Launcher : portable::Launcher<Space> {
  static int processors(const Space& exec) { return threads_of(exec); }

  /// Kokkos gives all instances of OpenMP, or of Serial, one number.
  static portable::KokkosAllocator<Space> allocator_of(const Space& exec) {
    if constexpr (HasInternalInstance<Space>) {
      return portable::KokkosAllocator<Space>(
          reinterpret_cast<std::uintptr_t>(exec.impl_internal_space_instance()));
    } else {
      return portable::Launcher<Space>::allocator_of(exec);
    }
  }

  template <class Kernel>
  static void launch(const Space& exec, const std::string& label, Index teams,
                     const Kernel& kernel) {
    share(exec, label, teams, kernel.work(), [&](Index first, Index last, Scratch& scratch) {
      for (Index rank = first; rank < last; ++rank) {
        kernel(portable::LoneThread{rank}, scratch.as<typename Kernel::Scratch>());
      }
    });
  }
};

}  // namespace quern::detail::openmp
