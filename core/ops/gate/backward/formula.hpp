// grad_x = grad_y * activation(g) and grad_g = grad_y * x * activation'(g), as one map.
#pragma once

#include "core/math/activations.hpp"
#include "core/patterns/map/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

struct GateBackwardProblem : Map<3, 2> {
  template <class Math, class V>
  struct Formula {
    explicit Formula(const GateBackwardProblem& problem) : activation(problem.activation) {}

    QUERN_INLINE static bool reads(int tensor) { return tensor < inputs; }

    template <class Each>
    QUERN_INLINE void operator()(const Each& each) const {
      with_slope<Math, V>(activation, [&](const auto& function) {
        each([&](V x, V g, V grad_y, V& grad_g, V& grad_x) {
          const ValueAndSlope<V> gate = function(g);
          grad_g = gate.backward(grad_y * x);
          grad_x = grad_y * gate.value;
        });
      });
    }

    Activation activation;
  };

  Activation activation;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
