// A copy between two types, as a map. Within one type it is a permute.
#pragma once

#include "core/math/values.hpp"
#include "core/patterns/map/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

struct CopyProblem : Map<1, 1> {
  static constexpr bool mixes_types = true;

  template <class Math, class V>
  struct Formula {
    explicit Formula(const CopyProblem& /*problem*/) {}

    QUERN_INLINE static bool reads(int tensor) { return tensor == 0; }

    template <class Each>
    QUERN_INLINE void operator()(const Each& each) const {
      each([&](V x, V& y) { y = x; });
    }
  };
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
