// The operands of a product of bfloat16, as x86's instructions for it take them: in words that hold
// a pair of elements, which are neighbours in the depth. The depth is filled up with zeros.
#pragma once

#include <cstdint>

#include "backends/openmp/simd/vector/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

using Half = std::uint16_t;
using Pair = std::uint32_t;

/// An operand has whole tiles of AMX.
inline constexpr Index pair_tile_rows = 16;
inline constexpr Index pair_tile_depth = 32;

/// Looks for numbers that are not zero, but under 2^-55. The instructions flush subnormal factors
/// and sums, which without such numbers there are none of.
class TinySearch {
 public:
  HWY_INLINE TinySearch() : least_(splat<Half>(0xffff)) {}

  HWY_INLINE void take(Vec<Half> bits) {
    // Doubling drops the sign, and zero then wraps round.
    least_ = hn::Min(least_, bits + bits - splat<Half>(1));
  }

  HWY_INLINE bool has_found() const {
    constexpr Half doubled_bound = (127 - 55) << 8;
    return !hn::AllFalse(Tag<Half>(), least_ < splat<Half>(doubled_bound - 1));
  }

 private:
  Vec<Half> least_;
};

/// The left operand: rows that are contiguous along the depth.
struct PairRows {
  static constexpr Index room_for(Index rows, Index depth) {
    return in_whole(rows, pair_tile_rows) * pitch_for<Half>(in_whole(depth, pair_tile_depth));
  }

  /// It must begin at the start of a tile.
  PairRows part(Index row, Index k, Index height, Index length) const {
    return {lines.from(row, k), height, length, has_tiny};
  }

  Dense<const Half> lines;
  Index rows;
  Index depth;
  bool has_tiny;
};

/// The right operand: strips of a vector's columns, each with a vector for every pair of the depth.
struct PairStrips {
  static constexpr Index stride_for(Index depth) {
    return in_whole(depth, pair_tile_depth) / 2 * lanes<Pair> + cache_line / Index{sizeof(Pair)};
  }
  static constexpr Index room_for(Index cols, Index depth) {
    return divide_up(cols, lanes<Pair>) * stride_for(depth);
  }

  Dense<const Pair> strips;
  Index cols;
  bool has_tiny;
};

/// Copies a block of any strides.
inline PairRows pack_pair_rows(const Source& block, Half* room) {
  const auto [data, rows, depth, row_stride, step] = block.as<const Half>(0);
  const Index length = in_whole(depth, pair_tile_depth);
  const Dense<Half> to{room, pitch_for<Half>(length)};
  const Index in_vectors = step == 1 ? depth / lanes<Half> * lanes<Half> : 0;
  for (Index row = 0; row < in_whole(rows, pair_tile_rows); ++row) {
    const Index first = row < rows ? depth / lanes<Half> * lanes<Half> : 0;
    for (Index k = first; k < length; k += lanes<Half>) store(zeros<Half>(), to[row] + k);
  }
  if (block.is_column_major()) {
    transpose_block(data, step, depth, rows, room, to.pitch);
  } else if (in_vectors < depth) {
    for (Index row = 0; row < rows; ++row) {
      for (Index k = in_vectors; k < depth; ++k) to[row][k] = data[row * row_stride + k * step];
    }
  }

  TinySearch search;
  for (Index row = 0; row < rows; ++row) {
    for (Index k = 0; k < in_vectors; k += lanes<Half>) {
      const Vec<Half> bits = load(data + row * row_stride + k);
      store(bits, to[row] + k);
      search.take(bits);
    }
    for (Index k = in_vectors; k < length; k += lanes<Half>) search.take(load(to[row] + k));
  }
  return {to, rows, depth, search.has_found()};
}

/// Fills the strips with `pair_at(k, col)`, the vector for `k` and `k + 1`.
template <class PairAt>
HWY_INLINE void fill_strips(Dense<Pair> strips, Index cols, Index depth, const PairAt& pair_at) {
  for (Index k = 0; k < in_whole(depth, pair_tile_depth); k += 2) {
    Pair* to = strips.data + k / 2 * lanes<Pair>;
    for (Index col = 0; col < cols; col += lanes<Pair>, to += strips.pitch) {
      store(k < depth ? pair_at(k, col) : zeros<Pair>(), to);
    }
  }
}

/// Whole strips of a block that lies across its depth. Returns whether it has a tiny number.
inline bool interleave_strips(const Matrix<const Half>& block, Dense<Pair> strips) {
  TinySearch search;
  const Index lead = 8 * block.col_stride * Index{sizeof(Half)};
  const auto widened = [&](Index k, Index col) {
    if (k == block.cols) return zeros<Pair>();
    const Half* const from = block.data + k * block.col_stride + col;
    prefetch(from, lead);
    return hn::PromoteTo(Tag<Pair>(), hn::LoadU(hn::Rebind<Half, Tag<Pair>>(), from));
  };
  fill_strips(strips, block.rows, block.cols, [&](Index k, Index col) {
    const Vec<Pair> pair = hn::Or(widened(k, col), hn::ShiftLeft<16>(widened(k + 1, col)));
    search.take(hn::BitCast(Tag<Half>(), pair));
    return pair;
  });
  return search.has_found();
}

/// Copies a block of any strides, whose rows are the columns of the product. `lines` is room for
/// one strip's worth of those as `PairRows`.
inline PairStrips pack_pair_strips(const Source& block, Pair* room, Half* lines) {
  constexpr Index width = lanes<Pair>;
  const Dense<Pair> strips{room, PairStrips::stride_for(block.cols)};
  const Index across = block.is_column_major() ? block.rows / width * width : 0;
  bool has_tiny = interleave_strips(block.part(0, 0, across, block.cols).as<const Half>(0), strips);
  for (Index col = across; col < block.rows; col += width) {
    const PairRows own = pack_pair_rows(block.part(col, 0, width, block.cols), lines);
    has_tiny |= own.has_tiny;
    transpose_block(reinterpret_cast<const Pair*>(lines), own.lines.pitch / 2, width,
                    in_whole(own.depth, pair_tile_depth) / 2, strips[col / width], width);
  }
  return {strips, block.rows, has_tiny};
}

/// Rounds attention's weights, which have a row for each of the depth. A weight that would be
/// flushed is nothing beside the largest, and a NaN also shows in their sum.
inline PairStrips round_pair_strips(Dense<const float> weights, Index cols, Index depth,
                                    Pair* room) {
  const Dense<Pair> strips{room, PairStrips::stride_for(depth)};
  const auto rounded = [&](Index k, Index col) {
    if (k == depth) return zeros<Pair>();
    return hn::BitCast(Tag<Pair>(), load(weights[k] + col)) + splat<Pair>(0x8000);
  };
  fill_strips(strips, cols, depth, [&](Index k, Index col) {
    return hn::OrAnd(hn::ShiftRight<16>(rounded(k, col)), rounded(k + 1, col),
                     splat<Pair>(0xffff0000));
  });
  return {strips, cols, false};
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
