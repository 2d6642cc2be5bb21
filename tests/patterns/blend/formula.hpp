// A map of a mask and two inputs to two outputs, of any types: `chosen = mask ? a : b`, and
// `total += a + b`.
#pragma once

#include "core/math/values.hpp"
#include "core/patterns/map/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

struct BlendProblem : Map<3, 2> {
  static constexpr bool mixes_types = true;

  template <class Math, class V>
  struct Formula {
    explicit Formula(const BlendProblem& /*problem*/) {}

    QUERN_INLINE static bool reads(int tensor) { return tensor != 3; }

    template <class Each>
    QUERN_INLINE void operator()(const Each& each) const {
      each([&](V mask, V a, V b, V& chosen, V& total) {
        chosen = mask != 0 ? a : b;
        total += a + b;
      });
    }
  };
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
