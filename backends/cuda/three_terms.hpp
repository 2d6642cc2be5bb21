// Float products on the 16-bit matrix units. A float is exactly three bfloat16 terms, each 2^-8 of
// the one before or less, and six of their nine products keep float's accuracy.
//
// - The matrix units truncate their sums. So they add up only a short block of the depth, the
//   smallest products first, and the blocks are added outside them.
// - The factors are scaled up, so that the terms hold every bit of a subnormal too.
// - A sum is not finite if a factor is not, or if it or a factor overflows under that scale. It
//   then says nothing, and must be worked out again.
#pragma once

#include <cstdint>

#include <Kokkos_Core.hpp>

#include "core/base/numbers.hpp"

namespace quern::detail::cuda {

/// Of two floats. A word has a term of each, the first one's in its low half.
struct ThreeTerms {
  static constexpr int count = 3;
  static constexpr float scale = 0x1p16F;

  /// They have been multiplied by `scale`.
  template <class Backend>
  QUERN_INLINE static ThreeTerms of(float first, float second) {
    ThreeTerms terms;
    QUERN_UNROLL
    for (std::uint32_t& word : terms.words) {
      word = Backend::template narrow_pair<bfloat16>(first, second);
      first -= Kokkos::bit_cast<float>(word << 16);
      second -= Kokkos::bit_cast<float>(word & 0xffff0000);
    }
    return terms;
  }

  /// Calls `multiply(left term, right term)` for each product that counts.
  template <class Multiply>
  QUERN_INLINE static void for_each_product(const Multiply& multiply) {
    QUERN_UNROLL
    for (int smallness = count - 1; smallness >= 0; --smallness) {
      QUERN_UNROLL
      for (int left = 0; left < count; ++left) {
        if (left <= smallness) multiply(left, smallness - left);
      }
    }
  }

  /// `total`, with the sum of a block's products added.
  template <class Backend>
  QUERN_INLINE static float add(float total, float block) {
    return Backend::multiply_add(block, 1 / (scale * scale), total);
  }

  std::uint32_t words[count];
};

}  // namespace quern::detail::cuda
