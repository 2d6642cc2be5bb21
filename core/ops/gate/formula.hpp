// y = x * activation(g), as a map: SwiGLU, GeGLU and their kin.
#pragma once

#include "core/math/activations.hpp"
#include "core/patterns/map/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

struct GateProblem : Map<2, 1> {
  template <class Math, class V>
  struct Formula {
    explicit Formula(const GateProblem& problem) : activation(problem.activation) {}

    QUERN_INLINE static bool reads(int tensor) { return tensor < inputs; }

    template <class Each>
    QUERN_INLINE void operator()(const Each& each) const {
      if (activation == Activation::none) return each([&](V x, V g, V& y) { y = x * g; });
      with_activation<Math, V, true>(activation, [&](const auto& function) {
        each([&](V x, V g, V& y) { y = x * function(g); });
      });
    }

    Activation activation;
  };

  Activation activation;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
