// Compiled into each executable, since an emulated GPU looks like any host space.
#include "tests/harness/schedules.hpp"

#include <Kokkos_Macros.hpp>

#include <quern/config.hpp>

#include "tests/harness/space.hpp"

namespace quern::test {
namespace {

bool has_clusters() {
#if defined(QUERN_TEST_AMPERE) || defined(KOKKOS_ARCH_HOPPER)
  return runs_gpu_kernels();
#else
  return false;
#endif
}

bool has_warpgroups() {
#ifdef QUERN_WITH_HOPPER
  return on_gpu();
#else
  return false;
#endif
}

}  // namespace

bool runs_gpu_kernels() {
#if defined(QUERN_TEST_AMPERE) || defined(QUERN_TEST_CDNA)
  return true;
#elif defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
  return on_gpu();
#else
  return false;
#endif
}

bool has_schedule(std::string_view schedule) {
  if (needs_hopper(schedule)) return has_warpgroups();
  if (schedule.ends_with("cluster")) return has_clusters();
  if (schedule == "spans" || schedule.ends_with("scratch")) return runs_gpu_kernels();
  return true;
}

}  // namespace quern::test
