// The scores `s = scale * x + bias` of a softmax over rows, and their weights.
#pragma once

#include "core/math/softmax_state.hpp"
#include "core/patterns/rows/formula.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

/// States are of half the scores, whose differences cannot overflow before the scale has shrunk
/// them. The halving fuses with the subtraction.
template <class V>
QUERN_INLINE V half_of(V score) {
  return score * ScalarOf<V>{0.5};
}

/// Unless it is `General`, the scores stay unscaled, and the scale is in the exponent.
template <class Math, class V, bool General>
struct RowScores {
  using Real = ScalarOf<V>;

  explicit RowScores(double factor)
      : scale(static_cast<Real>(factor)),
        scale_log2(static_cast<Real>(scale_log2_of(2 * (General ? 1 : factor)))) {}

  /// -inf where the mask hides one.
  template <class Part>
  QUERN_INLINE auto read(const Part& part) const {
    if constexpr (General) {
      const auto is_visible = part.flags(part.problem().mask);
      return part.input([&](V x, auto /*i*/) { return scale * x; },
                        with(part.problem().bias, [&](V score, V bias) { return score + bias; }),
                        [&](V score, auto i) { return masked(score, is_visible[i]); });
    } else {
      return part.input();
    }
  }

  QUERN_INLINE V weight_at(V distance) const {
    return SoftmaxState<Math, V>{V{}}.weight(distance, scale_log2);
  }

  Real scale;
  Real scale_log2;
};

}  // namespace quern::detail
QUERN_FORMULAS_END;
