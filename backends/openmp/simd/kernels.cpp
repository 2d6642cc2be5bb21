// Every operation, for the target that the build names. It is plain C++, which no GPU compiler
// sees.
#include <variant>

#include "backends/openmp/simd/attention/schedules.hpp"
#include "backends/openmp/simd/matmul/schedules.hpp"
#include "backends/openmp/simd/merge/schedules.hpp"
#include "backends/openmp/simd/patterns/map.hpp"
#include "backends/openmp/simd/patterns/norm.hpp"
#include "backends/openmp/simd/patterns/softmax.hpp"
#include "backends/openmp/simd/permute/schedules.hpp"
#include "backends/openmp/simd/targets.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

void solve(const Threads& threads, AnyProblem problem) {
  std::visit(
      [&](const auto* known) {
        if (known->type == ElementType::float64) return schedule<double>(threads, *known);
        schedule<float>(threads, *known);
      },
      problem);
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
