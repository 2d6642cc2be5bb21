// How the formula of a fold and a traversal talk. A fold needs no second look at a row, so every
// lane and thread keeps a state of its own, and they meet only at the end. The problem's
// `with_formula<Math, V>(use)` calls `use(formula)`, and that has
//
//   filler                    the value of places that hold no element
//   State                     some `V`s or `IntegersOf<V>`; at first, of no element
//   absorb(state, batch)
//   merge(state, other)
//   result(state, of_row)     a `V` or a `Position`, from the state of a whole row
//
// A *batch* is `size` values `batch[i]`, of the positions `first + offset(i)`. Those of
// elements increase.
// `of_row(function(offsets))` is a `V` of what that gives for the row's offsets in the tensors.
#pragma once

#include <cstdint>

#include "core/math/values.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

/// After so many batches a state is merged into another and starts anew, as one would drift.
inline constexpr int batches_of_a_block = 64;

/// A position in a row, in two halves, since a lane may have only 32 bits.
template <class V>
struct Position {
  using Half = IntegersOf<V>;
  static constexpr int low_bits = 30;
  static constexpr int low_mask = (1 << low_bits) - 1;

  QUERN_INLINE static Position of(Index first, Half offset) {
    const Half low = offset + static_cast<int>(first & low_mask);
    return {(low >> low_bits) + static_cast<int>(first >> low_bits), low & low_mask};
  }

  QUERN_INLINE auto precedes(const Position& other) const {
    return high < other.high || (high == other.high && low < other.low);
  }

  Half high = {};
  Half low = {};
};

/// The result of the row at `offset` in a fold's output, from the halves of a position.
template <class Problem>
QUERN_INLINE void store_position(const Problem& rows, Index offset, Index high, Index low) {
  const Index position = high << Position<float>::low_bits | low;
  if (rows.types[Problem::y] == ElementType::int32) {
    *rows.template at<std::int32_t>(Problem::y, offset) = static_cast<std::int32_t>(position);
  } else {
    *rows.template at<std::int64_t>(Problem::y, offset) = position;
  }
}

}  // namespace quern::detail
QUERN_FORMULAS_END;
