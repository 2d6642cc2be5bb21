// Compiled into each executable, since an emulated GPU looks like any host space.
#include "tests/harness/schedules.hpp"

#include <Kokkos_Macros.hpp>

#include <quern/config.hpp>

#include "tests/harness/space.hpp"

namespace quern::test {
namespace {

bool has_clusters() {
#ifdef QUERN_TEST_GPU
  return std::string_view(QUERN_TEST_GPU) == "ampere";
#elif defined(KOKKOS_ARCH_HOPPER)
  return on_gpu();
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
#ifdef QUERN_TEST_GPU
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
