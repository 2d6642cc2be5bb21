// y = alpha * x + beta * y, as a map.
#pragma once

#include "core/math/values.hpp"
#include "core/patterns/map/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

struct AxpbyProblem : Map<1, 1> {
  static constexpr bool is_unary = false;

  template <class Math, class V>
  struct Formula {
    explicit Formula(const AxpbyProblem& problem)
        : alpha(static_cast<ScalarOf<V>>(problem.alpha)),
          beta(static_cast<ScalarOf<V>>(problem.beta)) {}

    QUERN_INLINE bool reads(int tensor) const { return (tensor == 0 ? alpha : beta) != 0; }

    template <class Each>
    QUERN_INLINE void operator()(const Each& each) const {
      each([&](V x, V& y) { y = alpha * x + beta * y; });
    }

    ScalarOf<V> alpha;
    ScalarOf<V> beta;
  };

  double alpha;
  double beta;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
