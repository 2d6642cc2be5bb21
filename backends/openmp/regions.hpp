// When OpenMP can open a parallel region, and how a kernel runs without one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <stdexcept>
#include <string>

#include <Kokkos_Core.hpp>
#include <omp.h>
#include <pthread.h>
#include <sys/mman.h>

namespace quern::detail::openmp {

inline bool may_open_region() {
  return omp_get_level() < (omp_get_max_active_levels() > 1 ? 2 : 1);
}

inline std::size_t default_stack_bytes() {
  pthread_attr_t defaults;
  std::size_t bytes = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &bytes);
  pthread_attr_destroy(&defaults);
  return bytes;
}

/// Throws if the calling thread's team has to grow to `threads`, and their stacks would not fit the
/// address space. OpenMP would end the process.
inline void require_room_for_team(int threads) {
  thread_local int team = 1;
  if (threads > team) {
    constexpr std::size_t guard_and_state = 1 << 20;
    const std::size_t bytes = (threads - team) * (default_stack_bytes() + guard_and_state);
    void* const room = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) throw std::runtime_error("quern: there is no memory for more threads");
    munmap(room, bytes);
  }
  team = threads;
}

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

}  // namespace quern::detail::openmp
