// Dropout's mask for a block, from the draws that all back ends share.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "backends/openmp/simd/vector/blocks.hpp"
#include "core/math/dropout.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// The flags of `count` adjacent elements, from the logical index `first` on.
inline void draw_adjacent(const DropoutDraw& dropout, std::uint64_t offset, Index first,
                          Index count, bool* flags) {
  constexpr int blocks = HWY_MAX_BYTES;
  const PhiloxKey seed = dropout.seed;
  const std::uint32_t threshold = dropout.threshold;
  for (Index at = -(first % 4); at < count; at += 4 * blocks) {
    const auto counter = static_cast<std::uint64_t>(first + at) / 4;
    std::array<std::uint32_t, blocks> fours;
    // The compiler gives each block a lane.
    for (int i = 0; i < blocks; ++i) {
      const auto [words] = Philox(seed, counter + i, offset);
      const auto flag = [&](std::uint32_t word) { return word >= threshold ? 1U : 0U; };
      fours[i] = flag(words[0]) | flag(words[1]) << 8 | flag(words[2]) << 16 | flag(words[3]) << 24;
    }
    static_assert(std::endian::native == std::endian::little);
    const Index begin = max(at, 0);
    std::memcpy(flags + begin, reinterpret_cast<const char*>(fours.data()) + (begin - at),
                min(at + 4 * blocks, count) - begin);
  }
}

/// Which elements are kept, as a block of flags in `room`. Element `(row, col)` has the logical
/// index `first + row * row_stride + col * col_stride`.
inline Source draw_kept(const DropoutDraw& dropout, Index first, Index rows, Index cols,
                        Index row_stride, Index col_stride, bool* room) {
  if (row_stride == 1 && col_stride != 1) {  // one draw serves four adjacent indices
    return draw_kept(dropout, first, cols, rows, col_stride, row_stride, room).transposed();
  }
  const std::uint64_t offset = dropout.read_offset();
  const Source flags{{room, rows, cols, cols, 1}, ElementType::boolean};
  if (row_stride == cols * col_stride) cols *= std::exchange(rows, 1);
  for (Index row = 0; row < rows; ++row, first += row_stride, room += cols) {
    if (col_stride == 1 && cols >= HWY_MAX_BYTES) {
      draw_adjacent(dropout, offset, first, cols, room);
      continue;
    }
    constexpr int batch = 32;
    for (Index col = 0; col < cols; col += batch) {
      const int count = clamp_to(cols - col, batch);
      const unsigned bits = dropout.kept(offset, first + col * col_stride, col_stride, count);
      for (int i = 0; i < count; ++i) room[col + i] = (bits >> i & 1) != 0;
    }
  }
  return flags;
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
