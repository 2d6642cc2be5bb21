// The epilogue: c = activation(alpha * sums + bias + beta * c).
#pragma once

#include <type_traits>

#include "core/math/activations.hpp"
#include "core/ops/matmul/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

/// Each step is one pass over many sums, which so share the tests of the options. `map(f)` replaces
/// a sum by `f(sum)`, and the next two by `f(sum, term)` with its bias or its old result.
/// `store(distance)` stores the sums so many elements from their place in `c`.
template <class Math, class V, class Map, class WithBias, class WithOutput, class Store>
QUERN_INLINE void apply_epilogue(const MatmulProblem& problem, const Map& map,
                                 const WithBias& with_bias, const WithOutput& with_output,
                                 const Store& store) {
  using Real = ScalarOf<V>;
  constexpr bool are_in_registers = std::is_same_v<V, Real>;
  const auto alpha = static_cast<Real>(problem.alpha);
  if (are_in_registers || problem.alpha != 1) map([&](V sum) { return alpha * sum; });
  if (problem.bias.data != nullptr) with_bias([&](V sum, V bias) { return sum + bias; });
  if (problem.beta != 0) {
    const auto beta = static_cast<Real>(problem.beta);
    with_output([&](V sum, V old) { return sum + beta * old; });
  }
  // A loop, so that a kernel has one copy of the store.
  QUERN_UNROLL_BY(1)
  for (int stores = problem.preactivation == 0 ? 1 : 2; stores > 0; --stores) {
    if (stores == 1) with_activation<Math, V>(problem.activation, map);
    store(stores == 1 ? 0 : problem.preactivation);
  }
}

}  // namespace quern::detail
QUERN_FORMULAS_END;
