// The rotary position embedding:
//
//   (a, b) -> (a cos t - b sin t, b cos t + a sin t)        t = position * frequency
//
// In float, `t` would be off by 0.001 at position 100,000. So it is counted in turns, in double,
// and only what is left of whole turns is rounded.
#pragma once

#include "core/math/series.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

/// From -1/2 to 1/2, of doubles below 2^51.
template <class V>
QUERN_INLINE V part_of_turn(V turns) {
  constexpr double rounder = 0x1.8p52;
  return turns - ((turns + rounder) - rounder);
}

template <class V>
struct Rotation {
  /// The second element of a pair. With the sign of `partner` changed, the first.
  QUERN_INLINE V operator()(V own, V partner) const { return own * cos + partner * sin; }

  V cos;
  V sin;
};

/// By a part of a turn. One of more than a quarter is mirrored.
template <class Math, class V>
QUERN_INLINE Rotation<V> rotation_by(V turn) {
  using Real = ScalarOf<V>;
  const auto is_obtuse = Math::abs(turn) > Real{0.25};
  const V acute = is_obtuse ? (turn < 0 ? spread<V>(-0.5) : Real{0.5}) - turn : turn;
  const V cos = series<Math, CircleSeries<false>>(acute * acute);
  return {is_obtuse ? -cos : cos, acute * series<Math, CircleSeries<true>>(acute * acute)};
}

}  // namespace quern::detail
QUERN_FORMULAS_END;
