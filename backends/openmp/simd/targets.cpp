#include "backends/openmp/simd/targets.hpp"

#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace quern::detail::simd {

// The build compiles kernels.cpp into each of these that the architecture has.
// clang-format off
namespace avx512 { Solver solve; }
namespace avx2 { Solver solve; }
namespace ssse3 { Solver solve; }
namespace neon { Solver solve; }
// clang-format on

std::vector<Target> usable_targets() {
  std::vector<Target> targets;
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every processor with these also has F16C, for which compilers have no common test.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2");
  if (has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    targets.push_back({"avx512", avx512::solve});
  }
  if (has_avx2) targets.push_back({"avx2", avx2::solve});
  if (__builtin_cpu_supports("ssse3")) targets.push_back({"ssse3", ssse3::solve});
#else
  targets.push_back({"neon", neon::solve});
#endif
  return targets;
}

Target chosen_target() {
  const char* const variable = std::getenv("QUERN_SIMD");
  const std::string wanted = variable == nullptr ? "" : variable;
  std::string names;
  for (const Target& target : usable_targets()) {
    if (wanted.empty() || wanted == target.name) return target;
    names.append(" ").append(target.name);
  }
  throw std::runtime_error(
      names.empty()
          ? "quern: this processor has none of the instruction sets that quern was built for"
          : "quern: QUERN_SIMD is " + wanted + ", but here it must be one of:" + names);
}

Solver& chosen_solver() {
  // Initialising a static by a call takes a lock, which a forked process could inherit.
  static constinit std::atomic<Solver*> chosen = nullptr;
  if (chosen == nullptr) chosen = chosen_target().solve;
  return *chosen;
}

}  // namespace quern::detail::simd
