// What becomes of attention's scores before the softmax:
//
//   s = cap * tanh(scale * s / cap) + bias, or -inf where the mask hides the key
#pragma once

#include "core/math/values.hpp"
#include "core/ops/attention/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

/// Each step is one pass over a tile of scores. `map(f)` replaces a score by `f(score)`, and
/// `with_bias(f)` by `f(score, bias)`. Unless it is `General`, there is a bias and no cap.
template <class Math, class V, bool General = true, class Map, class WithBias>
QUERN_INLINE void scale_scores(const AttentionProblem& problem, const Map& map,
                               const WithBias& with_bias) {
  using Real = ScalarOf<V>;
  auto factor = static_cast<Real>(problem.scale);
  if (General && problem.softcap != 0) {
    const auto cap = static_cast<Real>(problem.softcap);
    const Real inverse = 1 / cap;
    map([&](V score) { return Math::tanh(score * factor * inverse); });
    factor = cap;
  }
  if (General && !problem.bias) return map([&](V score) { return score * factor; });
  with_bias([&](V score, V bias) { return score * factor + bias; });
}

}  // namespace quern::detail
QUERN_FORMULAS_END;
