// The SIMD kernels are compiled once for each of a few instruction sets, the targets.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "backends/openmp/simd/threads.hpp"

namespace quern::detail::simd {

// The build instantiates these from instantiate.hpp, for the targets that the architecture has.
// clang-format off
namespace avx512 { template <class Real, class Problem> void solve(const Threads& threads, const Problem& problem); }
namespace avx2 { template <class Real, class Problem> void solve(const Threads& threads, const Problem& problem); }
namespace ssse3 { template <class Real, class Problem> void solve(const Threads& threads, const Problem& problem); }
namespace neon { template <class Real, class Problem> void solve(const Threads& threads, const Problem& problem); }
// clang-format on

/// Those that this processor has, best first.
std::vector<std::string_view> usable_targets();

/// The one that the environment variable QUERN_SIMD names, or else the best. Throws
/// `std::runtime_error` if this processor does not have it.
std::string_view chosen_target();

/// The same, as the first call found it.
std::string_view target_in_use();

/// What multiplies bfloat16 without widening it: AVX-512's dot products, or AMX.
enum class PairUnit : std::uint8_t { none, dots, amx };

/// The best that this processor has, and that the system lets this process use.
PairUnit best_pair_unit();

template <class Real, class Problem>
void solve(const Threads& threads, const Problem& problem) {
  [[maybe_unused]] const std::string_view target = target_in_use();
#ifdef __x86_64__
  if (target == "avx512") return avx512::solve<Real>(threads, problem);
  if (target == "avx2") return avx2::solve<Real>(threads, problem);
  ssse3::solve<Real>(threads, problem);
#else
  neon::solve<Real>(threads, problem);
#endif
}

}  // namespace quern::detail::simd
