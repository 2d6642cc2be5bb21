#pragma once

#include <numbers>

#include "core/base/layout.hpp"

namespace quern::detail {

/// How far each pair turns from one position to the next.
struct Frequencies {
  /// In radians, of those that are given.
  QUERN_INLINE double given(Index pair) const {
    return type == ElementType::float32 ? static_cast<const float*>(data)[pair * stride]
                                        : static_cast<const double*>(data)[pair * stride];
  }

  const void* data = nullptr;
  Index stride = 0;
  ElementType type = ElementType::float64;
  double log2_ratio = 0;  ///< of one to the one before, unless they are given
};

/// A map over the pairs, which are numbered as if they were a tensor.
struct RopeProblem {
  // The tensors of the axes.
  static constexpr int of_x = 0;
  static constexpr int of_positions = 1;
  static constexpr int of_pairs = 2;
  static constexpr int of_y = 3;

  /// Whether the angles are the same all along an axis, as they are for the heads.
  template <int Tensors>
  static bool shares_angles(const Axis<Tensors>& axis) {
    return axis.strides[of_positions] == 0 && axis.strides[of_pairs] == 0;
  }

  /// Whether the first axis is a contiguous line of interleaved pairs.
  bool has_neighbours() const {
    const auto& strides = axes.axes[0].strides;
    return strides[of_pairs] == 1 && strides[of_x] == 2 && strides[of_y] == 2 && x_partner == 1 &&
           y_partner == 1;
  }

  /// Among the positions, of the pair that lies so many steps along the first axis.
  QUERN_INLINE Index position_offset(Index steps) const {
    auto outer = static_cast<int>(steps);
    const int inner = absorbed_extent.divmod(outer);
    return inner * absorbed_stride + (absorbs ? outer : steps) * axes.axes[0].strides[of_positions];
  }

  ElementType type;
  const void* x;
  void* y;
  Integers positions;
  Frequencies frequencies;
  IndexMap<4> axes;  ///< of each pair's first element, in the order of the output's memory
  Index x_partner;   ///< from there to its second
  Index y_partner;
  /// Whether the first axis, of fewer than 2^31 pairs, has a finer one for the positions alone, as
  /// that of a small batch in LayoutLeft.
  bool absorbs = false;
  Divisor absorbed_extent = Divisor();
  Index absorbed_stride = 0;
  double turns_of_radian = std::numbers::inv_pi / 2;  ///< negative to turn back
};

}  // namespace quern::detail
