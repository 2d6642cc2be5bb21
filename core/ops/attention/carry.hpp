// Keeps attention's sums from drifting over many keys, with no more registers and no workspace.
//
// Matrix units truncate each addition, and the roundings of equal terms all go one way, so the
// error of a running sum grows with its length. From time to time the sums are therefore *carried*:
// the mean so far is rounded into the place where the result will go, its weight is noted in
// scratch, and only what the rounding left stays in the registers. At any time,
//
//   sum of weights          = carried weight                + the state's sum
//   sum of weighted values  = carried weight * carried mean + the state's output
//
// After the last keys all is brought back into the registers.
#pragma once

#include <type_traits>

#include "core/base/tuning.hpp"
#include "core/tile/line.hpp"

namespace quern::detail {

/// One query's sum of weights, and the maximum to which those were relative.
template <class Real>
struct CarriedWeight {
  Real max;
  Real sum;
};

/// Over so many keys, a 16-bit result drifts by less than its own rounding.
template <class Backend, class T>
constexpr int keys_between_carries(const AttentionTile& tile) {
  if (sizeof(T) == 2) return std::is_same_v<T, bfloat16> ? 1 << 16 : 1 << 14;
  if (Backend::subgroup_width == 1 || (sizeof(T) == 8 && tile.queries <= 16)) return 1 << 8;
  return sizeof(T) == 4 && tile.atom == AtomKind::plain ? 1 << 10 : 1 << 12;
}

/// Whether the tile of `Keys` from `key` on is the last to begin in its `Period`.
template <int Period, int Keys, class Position>
QUERN_INLINE bool ends_a_period(Position key) {
  return (static_cast<int>(key) & (Period - 1)) >= Period - Keys;
}

/// One query's step from the carried weight `before` to `after`.
template <class Backend, class Real>
class CarryStep {
 public:
  QUERN_INLINE CarryStep(Real before, Real after)
      : before_(before),
        gained_(after - before),
        inverse_(after > 0 ? Backend::reciprocal(after) : 0) {}

  QUERN_INLINE Real gained() const { return gained_; }

  /// Replaces a carried `mean`, and returns what is left of the `sum` in the registers. Each term
  /// of that is small beside the total, and so is its rounding.
  template <class Element>
  QUERN_INLINE Real move(Real sum, Element& mean) const {
    const Real old_mean = before_ > 0 ? Backend::widen(mean) : 0;
    const Real exact = (old_mean * before_ + sum) * inverse_;
    mean = narrow<Backend, Element, 1>([&](int /*n*/) { return exact; })[0];
    if (!is_finite(Backend::widen(mean))) mean = Element{};
    const Real new_mean = Backend::widen(mean);
    return (old_mean - new_mean) * before_ + Backend::multiply_add(-new_mean, gained_, sum);
  }

 private:
  Real before_;
  Real gained_;
  Real inverse_;
};

}  // namespace quern::detail
