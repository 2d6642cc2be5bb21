// The gradient of `max`, as a map: `grad_y / ties` where `x` is the maximum, and otherwise 0. A
// first pass, with 1 for that quotient, marks the ties for counting.
#pragma once

#include "core/math/values.hpp"
#include "core/patterns/map/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

struct ReduceBackwardProblem : Map<4, 1> {
  static constexpr bool mixes_types = true;

  template <class Math, class V>
  struct Formula {
    explicit Formula(const ReduceBackwardProblem& problem) : only_marks(problem.only_marks) {}

    QUERN_INLINE bool reads(int tensor) const { return tensor < (only_marks ? 2 : 4); }

    template <class Each>
    QUERN_INLINE void operator()(const Each& each) const {
      each([&](V x, V y, V grad_y, V ties, V& grad_x) {
        const V share = only_marks ? spread<V>(1) : Math::quotient(grad_y, ties);
        grad_x = x == y ? share : is_nan(x) ? share : 0;
      });
    }

    bool only_marks;
  };

  bool only_marks;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
