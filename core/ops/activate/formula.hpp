// y = activation(x), as a map.
#pragma once

#include "core/math/activations.hpp"
#include "core/patterns/map/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

struct ActivateProblem : Map<1, 1> {
  template <class Math, class V>
  struct Formula {
    explicit Formula(const ActivateProblem& problem) : activation(problem.activation) {}

    QUERN_INLINE static bool reads(int tensor) { return tensor == 0; }

    template <class Each>
    QUERN_INLINE void operator()(const Each& each) const {
      if (activation == Activation::none) return each([&](V x, V& y) { y = x; });
      with_activation<Math, V, true>(
          activation, [&](const auto& function) { each([&](V x, V& y) { y = function(x); }); });
    }

    Activation activation;
  };

  Activation activation;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
