// One operand of a matrix product in scratch.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/tile/line.hpp"

namespace quern::detail {

/// An operand has an outer index, which survives in the product, and a depth, which is summed
/// over. This says which of them is contiguous.
enum class Contiguous : std::uint8_t { depth, outer };

/// How to lay out in scratch an operand that lies in memory as `in_memory` says.
template <class Backend>
constexpr Contiguous staged_as(Contiguous in_memory) {
  return Backend::staging_transposes ? Contiguous::outer : in_memory;
}

/// A subgroup's part of an `OperandTile`, from a corner that shares no bit with the indices in it.
/// The corner counts among a lane's own indices, so that the others stay constants.
template <class Tile>
struct OperandPart {
  static constexpr bool along_depth = Tile::along_depth;

  QUERN_INLINE auto* at(int outer, int deep, int own_outer = 0, int own_deep = 0) const {
    return tile.at(outer, deep, first_outer + own_outer, first_depth + own_deep);
  }

  const Tile& tile;
  int first_outer;
  int first_depth;
};

/// An `OperandTile` whose outer index is the depth of a product.
template <class Tile>
struct TransposedOperand {
  static constexpr bool along_depth = !Tile::along_depth;

  QUERN_INLINE auto* at(int outer, int deep, int own_outer = 0, int own_deep = 0) const {
    return tile.at(deep, outer, own_deep, own_outer);
  }

  const Tile& tile;
};

template <class BackendType, class T, int Outer, int Depth, Contiguous Order>
struct OperandTile {
  using Backend = BackendType;
  using Element = T;
  static constexpr bool along_depth = Order == Contiguous::depth;

  /// As it lies in scratch.
  static constexpr int rows = along_depth ? Outer : Depth;
  static constexpr int cols = along_depth ? Depth : Outer;
  using Lines = typename Backend::template Tile<T, rows, cols>;

  /// A lane may add indices of its own, which share no bit with the others.
  QUERN_INLINE const T* at(int outer, int deep, int own_outer = 0, int own_deep = 0) const {
    auto& tile = const_cast<Lines&>(lines);
    return along_depth ? tile.at({outer, deep}, {own_outer, own_deep})
                       : tile.at({deep, outer}, {own_deep, own_outer});
  }

  QUERN_INLINE OperandPart<OperandTile> from(int outer, int deep = 0) const {
    return {*this, outer, deep};
  }

  Lines lines;
};

}  // namespace quern::detail
