// One gradient of a subgroup's own tokens, as a sum over the others in its registers.
#pragma once

#include <type_traits>

#include "core/ops/attention/backward/problem.hpp"
#include "core/tile/operand_tile.hpp"
#include "core/tile/register_tile.hpp"

namespace quern::detail {

/// A subgroup owns so many queries or keys.
inline constexpr int own_tokens = 16;

/// Calls `visit(Element{})` for the type of a tensor that holds `T`, or float beside 16 bits.
template <class T, class Visit>
QUERN_INLINE void with_data_or_float([[maybe_unused]] ElementType type, const Visit& visit) {
  if constexpr (sizeof(T) == 2) {
    if (type == ElementType::float32) return visit(float{});
  }
  visit(T{});
}

template <class Backend, class T, AttentionTile Tile>
class TokenSums {
  using Real = RealOf<T>;
  using Sums = RegisterTile<Backend, T, Tile.atom, own_tokens, Tile.dim>;
  /// Terms would leave float16's range at either end. So each row's are relative to its largest so
  /// far, as weights are in an online softmax.
  static constexpr bool normalises = std::is_same_v<T, float16>;

 public:
  QUERN_INLINE explicit TokenSums(int lane) : sums_(lane) {
    QUERN_UNROLL
    for (Real& unit : units_) unit = normalises ? 0x1p-100 : 1;
  }

  QUERN_INLINE int lane() const { return sums_.lane(); }

  /// Brings `terms` to the units of the sums, to which their product may then be added.
  template <class Terms>
  QUERN_INLINE Sums& ready_for([[maybe_unused]] Terms& terms) {
    if constexpr (normalises) normalise(terms);
    return sums_;
  }

  /// Adds `terms`, which it may change, times a tile of the others.
  template <class Terms, class Others>
  QUERN_INLINE void add(Terms& terms, const Others& others) {
    ready_for(terms).add_product(terms, TransposedOperand<Others>{others});
  }

  /// A long sum would drift. This rounds `factor` times it into `target`, on top of what it
  /// `has_carried` there, and keeps only what the rounding left. Until it `is_last`, a sum that
  /// `target` cannot hold stays where it is.
  template <class Element>
  QUERN_INLINE void carry(const Matrix<Element>& target, Real factor, bool has_carried,
                          bool is_last) {
    QUERN_UNROLL
    for (int i = 0; i < Sums::lane_rows; ++i) {
      const Real unit = units_[i] * factor;
      const Real inverse = 1 / unit;
      sums_.exchange_row(Backend::afresh(sums_.lane()), i, target, [&](Real sum, Element& total) {
        const Real before = has_carried ? Backend::widen(total) : 0;
        const auto rounded = [](Real value) {
          return narrow<Backend, Element, 1>([&](int /*n*/) { return value; })[0];
        };
        total = rounded(before + sum * unit);
        if (!is_last && !is_finite(Backend::widen(total))) total = rounded(before);
        const Real moved = (Backend::widen(total) - before) * inverse;
        return is_finite(moved) ? sum - moved : 0;
      });
    }
  }

  template <class Element>
  QUERN_INLINE void store(const Matrix<Element>& target, Real factor) {
    sums_.update([&](Real sum, int i, int /*j*/) { return sum * (units_[i] * factor); });
    sums_.store(target);
  }

 private:
  template <class Terms>
  QUERN_INLINE void normalise(Terms& terms) {
    Real inverses[Sums::lane_rows];
    Real shrinkage[Sums::lane_rows];
    QUERN_UNROLL
    for (int i = 0; i < Sums::lane_rows; ++i) {
      Real largest = 0;
      QUERN_UNROLL
      for (int j = 0; j < Terms::lane_cols; ++j)
        largest = Backend::max(largest, Backend::abs(terms(i, j)));
      const Real unit =
          Backend::max(units_[i], Terms::across_row(largest, Larger<Backend>{}) * 0x1p-15F);
      inverses[i] = Backend::reciprocal(unit);
      shrinkage[i] = unit == units_[i] ? 1 : units_[i] * inverses[i];
      units_[i] = unit;
    }
    terms.update([&](Real term, int i, int /*j*/) { return term * inverses[i]; });
    sums_.update([&](Real sum, int i, int /*j*/) { return sum * shrinkage[i]; });
  }

  Sums sums_;
  Real units_[Sums::lane_rows];
};

}  // namespace quern::detail
