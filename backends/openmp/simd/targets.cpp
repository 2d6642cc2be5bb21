#include "backends/openmp/simd/targets.hpp"

#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>

#if defined(__x86_64__) && defined(__linux__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace quern::detail::simd {
namespace {

/// Linux enables AMX's registers only for a process that asks, as they enlarge each signal's frame.
bool acquire_amx() {
#if defined(__x86_64__) && defined(__linux__)
  constexpr unsigned tiles_and_bfloat16 = 1U << 24 | 1U << 22;
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  unsigned features = 0;
  unsigned other = 0;
  return __get_cpuid_count(7, 0, &other, &other, &other, &features) != 0 &&
         (features & tiles_and_bfloat16) == tiles_and_bfloat16 &&
         syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

PairUnit find_pair_unit() {
  if (acquire_amx()) return PairUnit::amx;
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bf16")) return PairUnit::dots;
#endif
  return PairUnit::none;
}

}  // namespace

std::vector<std::string_view> usable_targets() {
  std::vector<std::string_view> targets;
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every processor with these also has F16C, for which compilers have no common test.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2");
  if (has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    targets.emplace_back("avx512");
  }
  if (has_avx2) targets.emplace_back("avx2");
  if (__builtin_cpu_supports("ssse3")) targets.emplace_back("ssse3");
#else
  targets.emplace_back("neon");
#endif
  return targets;
}

std::string_view chosen_target() {
  const char* const variable = std::getenv("QUERN_SIMD");
  const std::string wanted = variable == nullptr ? "" : variable;
  std::string names;
  for (const std::string_view target : usable_targets()) {
    if (wanted.empty() || wanted == target) return target;
    names.append(" ").append(target);
  }
  throw std::runtime_error(
      names.empty()
          ? "quern: this processor has none of the instruction sets that quern was built for"
          : "quern: QUERN_SIMD is " + wanted + ", but here it must be one of:" + names);
}

std::string_view target_in_use() {
  // Initialising a static by a call takes a lock, which a forked process could inherit.
  static constinit std::atomic<const char*> chosen = nullptr;
  if (chosen == nullptr) chosen = chosen_target().data();
  return chosen.load();
}

PairUnit best_pair_unit() {
  static constinit std::atomic<int> found = -1;
  if (found < 0) found = static_cast<int>(find_pair_unit());
  return static_cast<PairUnit>(found.load());
}

}  // namespace quern::detail::simd
