// Compiled into each executable, since an emulated GPU looks like any host space.
#include "tests/harness/schedules.hpp"

#include <Kokkos_Macros.hpp>

#include "tests/harness/space.hpp"

namespace quern::test {
namespace {

bool runs_gpu_kernels() {
#if defined(QUERN_TEST_AMPERE) || defined(QUERN_TEST_CDNA)
  return true;
#elif defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
  return on_gpu();
#else
  return false;
#endif
}

bool has_clusters() {
#if defined(QUERN_TEST_AMPERE) || defined(KOKKOS_ARCH_HOPPER)
  return runs_gpu_kernels();
#else
  return false;
#endif
}

bool is_hopper() {
#ifdef KOKKOS_ARCH_HOPPER
  return on_gpu();
#else
  return false;
#endif
}

}  // namespace

bool has_schedule(std::string_view schedule) {
  if (needs_hopper(schedule)) return is_hopper();
  if (schedule.ends_with("cluster")) return has_clusters();
  if (schedule == "spans" || schedule.ends_with("scratch")) return runs_gpu_kernels();
  return true;
}

}  // namespace quern::test
