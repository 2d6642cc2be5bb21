#pragma once

#include "backends/openmp/simd/vector/blocks.hpp"
#include "core/ops/matmul/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// The tensors of a product's batch at `offsets`.
struct Factors {
  HWY_INLINE static Factors at(const MatmulProblem& problem, const Offsets<4>& offsets) {
    return {Source{problem.a, problem.type}.moved(offsets[0]),
            Source{problem.b, problem.type}.moved(offsets[1]),
            Source{problem.bias, problem.bias_type}.moved(offsets[2]),
            Sink{problem.c, problem.c_type}.moved(offsets[3])};
  }

  Source a;
  Source b;  ///< with its depth as columns
  Source bias;
  Sink c;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
