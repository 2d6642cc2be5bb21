// Compiled into each executable, since an emulated GPU looks like any host space.
#include "tests/harness/schedules.hpp"

#include <cstdlib>
#include <string>

#include <Kokkos_Macros.hpp>

#include <quern/config.hpp>

#include "backends/openmp/simd/targets.hpp"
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

bool has_nvidia_tuning() {
#ifdef KOKKOS_ENABLE_CUDA
  return on_gpu();
#else
  return has_clusters();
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

bool has_fast_doubles() {
#if defined(KOKKOS_ARCH_AMPERE86) || defined(KOKKOS_ARCH_AMPERE87) || \
    defined(KOKKOS_ARCH_ADA89) || defined(KOKKOS_ARCH_BLACKWELL120)
  return false;
#else
  return true;
#endif
}

bool runs_simd_kernels() {
#ifdef QUERN_TEST_SIMD
  return !on_gpu();
#else
  return false;
#endif
}

bool prefers_pairs([[maybe_unused]] ElementType type) {
#if defined(QUERN_TEST_SIMD) && defined(__x86_64__)
  return !on_gpu() && type == ElementType::bfloat16 && detail::simd::chosen_target() == "avx512" &&
         detail::simd::best_pair_unit() != detail::simd::PairUnit::none;
#else
  return false;
#endif
}

bool use_lesser_simd_target([[maybe_unused]] std::string_view target) {
#ifdef QUERN_TEST_SIMD
  const auto usable = detail::simd::usable_targets();
  for (std::size_t i = 1; i < usable.size(); ++i) {
    if (usable[i] == target) return setenv("QUERN_SIMD", std::string(target).c_str(), 1) == 0;
  }
#endif
  return false;
}

bool has_schedule(std::string_view schedule) {
  if (runs_simd_kernels()) {
    for (const std::string_view lacking : {"registers", "shallow", "vector_across", "small_tiles",
                                           "short_tiles", "split_tiles", "repack"}) {
      if (schedule == lacking) return false;
    }
    if (schedule.ends_with("scratch")) return true;
  }
  if (schedule == "pairs" || schedule == "tallied") return runs_simd_kernels();
  if (needs_hopper(schedule)) return has_warpgroups();
  if (schedule.ends_with("cluster")) return has_clusters();
  if (schedule == "narrow_tiles" || schedule == "direct" || schedule == "runs")
    return has_nvidia_tuning();
  if (schedule == "gather" || schedule == "crossing" || schedule == "few" || schedule == "spans" ||
      schedule == "binned" || schedule == "across" || schedule.starts_with("strided_ring") ||
      schedule == "strided_registers" || schedule.ends_with("scratch"))
    return runs_gpu_kernels();
  return true;
}

}  // namespace quern::test
