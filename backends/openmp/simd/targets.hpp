// The SIMD kernels are compiled once for each of a few instruction sets, the targets.
#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "backends/openmp/simd/threads.hpp"
#include "core/ops/attention/problem.hpp"
#include "core/ops/axpby/problem.hpp"
#include "core/ops/matmul/problem.hpp"
#include "core/ops/merge/operation.hpp"
#include "core/ops/permute/problem.hpp"
#include "core/patterns/rows/problem.hpp"

namespace quern::detail::simd {

using AnyProblem = std::variant<const AxpbyProblem*, const SoftmaxProblem*, const NormProblem*,
                                const PermuteProblem*, const MatmulProblem*,
                                const AttentionProblem*, const LabelledMerge*>;

using Solver = void(const Threads& threads, AnyProblem problem);

struct Target {
  std::string_view name;
  Solver* solve;
};

/// Those that this processor has, best first.
std::vector<Target> usable_targets();

/// The one that the environment variable QUERN_SIMD names, or else the best. Throws
/// `std::runtime_error` if this processor does not have it.
Target chosen_target();

/// That target's, as the first call found it.
Solver& chosen_solver();

}  // namespace quern::detail::simd
