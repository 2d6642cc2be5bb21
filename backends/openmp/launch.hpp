// The calling thread runs the teams itself where waking the others would take longer, and inside a
// parallel region that cannot nest, where Kokkos would abort.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include <Kokkos_Core.hpp>
#include <omp.h>

#include "backends/portable/launch.hpp"

namespace quern::detail::openmp {

inline bool may_fork() { return omp_get_level() < (omp_get_max_active_levels() > 1 ? 2 : 1); }

/// Runs `work` in the instance's turn, and shows it to Kokkos Tools as a kernel.
template <class Work>
void on_calling_thread(const Kokkos::OpenMP& exec, const std::string& label, const Work& work) {
  std::uint64_t event = 0;
  Kokkos::Tools::beginParallelFor(label, Kokkos::Tools::Experimental::device_id(exec), &event);
  {
    const std::scoped_lock turn(exec.impl_internal_space_instance()->m_instance_mutex);
    work();
  }
  Kokkos::Tools::endParallelFor(event);
}

struct Launcher : portable::Launcher<Kokkos::OpenMP> {
  /// Kokkos gives all OpenMP instances one number.
  static auto allocator_of(const Kokkos::OpenMP& exec) {
    return portable::KokkosAllocator<Kokkos::OpenMP>(
        reinterpret_cast<std::uintptr_t>(exec.impl_internal_space_instance()));
  }

  template <class Kernel>
  static void launch(const Kokkos::OpenMP& exec, const std::string& label, Index teams,
                     const Kernel& kernel) {
    constexpr double worth_a_fork = 4000;
    if (may_fork() && teams > 1 && kernel.work() > worth_a_fork) {
      return portable::Launcher<Kokkos::OpenMP>::launch(exec, label, teams, kernel);
    }
    on_calling_thread(exec, label, [&] {
      typename Kernel::Scratch scratch;
      for (Index rank = 0; rank < teams; ++rank) {
        kernel(portable::LoneThread{rank}, scratch);
      }
    });
  }
};

}  // namespace quern::detail::openmp
