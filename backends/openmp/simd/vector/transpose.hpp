// Transposes in registers. Every target shuffles cheaply within 16-byte blocks, so the loads put
// blocks of different rows side by side, and the shuffles stay within them.
#pragma once

#include "backends/openmp/simd/threads.hpp"
#include "backends/openmp/simd/vector/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class T>
inline constexpr int block_lanes = 16 / sizeof(T);

/// Transposes each square that the same block of all these vectors makes.
template <class D, int Size>
HWY_INLINE void transpose_blocks(D tag, hn::Vec<D> (&rows)[Size]) {
  HWY_UNROLL(4)
  for (int done = 1; done < Size; done *= 2) {
    hn::Vec<D> mixed[Size];
    HWY_UNROLL(4)
    for (int i = 0; i < Size / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(tag, rows[i], rows[i + Size / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(tag, rows[i], rows[i + Size / 2]);
    }
    HWY_UNROLL(8)
    for (int i = 0; i < Size; ++i) rows[i] = mixed[i];
  }
}

/// A vector of blocks that lie `stride` elements apart.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_blocks(D tag, const T* from, Index stride) {
  constexpr Index blocks = hn::MaxLanes(D()) / block_lanes<T>;
  if constexpr (blocks == 1) {
    return hn::LoadU(tag, from);
  } else {
    constexpr hn::Half<D> half;
    return hn::Combine(tag, load_blocks(half, from + blocks / 2 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

/// Two or three rows of at least a block, and the same with their elements in turn and no gaps.
template <int Rows, class T>
HWY_INLINE void interleave(const T* from, Index pitch, Index length, T* to) {
  constexpr hn::Full128<T> tag;
  for (Index first = 0; first < length; first += block_lanes<T>) {
    const Index at = min(first, length - block_lanes<T>);
    const auto a = hn::LoadU(tag, from + at);
    const auto b = hn::LoadU(tag, from + pitch + at);
    if constexpr (Rows == 2) {
      hn::StoreInterleaved2(a, b, tag, to + 2 * at);
    } else {
      hn::StoreInterleaved3(a, b, hn::LoadU(tag, from + 2 * pitch + at), tag, to + 3 * at);
    }
  }
}

template <int Rows, class T>
HWY_INLINE void deinterleave(const T* from, Index length, T* to, Index pitch) {
  constexpr hn::Full128<T> tag;
  for (Index first = 0; first < length; first += block_lanes<T>) {
    const Index at = min(first, length - block_lanes<T>);
    hn::Vec<hn::Full128<T>> rows[Rows];
    if constexpr (Rows == 2) {
      hn::LoadInterleaved2(tag, from + 2 * at, rows[0], rows[1]);
    } else {
      hn::LoadInterleaved3(tag, from + 3 * at, rows[0], rows[1], rows[2]);
    }
    HWY_UNROLL(3)
    for (int i = 0; i < Rows; ++i) hn::StoreU(rows[i], tag, to + i * pitch + at);
  }
}

/// For fewer rows or columns than a block has lanes.
template <class T>
HWY_INLINE void transpose_thin(const T* from, Index from_pitch, Index rows, Index cols, T* to,
                               Index to_pitch) {
  if constexpr (block_lanes<T> >= 4) {
    if (to_pitch == rows && cols >= block_lanes<T>) {
      if (rows == 2) return interleave<2>(from, from_pitch, cols, to);
      if (rows == 3) return interleave<3>(from, from_pitch, cols, to);
    } else if (from_pitch == cols && rows >= block_lanes<T>) {
      if (cols == 2) return deinterleave<2>(from, rows, to, to_pitch);
      if (cols == 3) return deinterleave<3>(from, rows, to, to_pitch);
    }
  }
  if (rows > cols) {
    for (Index col = 0; col < cols; ++col) {
      HWY_UNROLL(4)
      for (Index row = 0; row < rows; ++row)
        to[col * to_pitch + row] = from[row * from_pitch + col];
    }
  } else {
    for (Index row = 0; row < rows; ++row) {
      HWY_UNROLL(4)
      for (Index col = 0; col < cols; ++col)
        to[col * to_pitch + row] = from[row * from_pitch + col];
    }
  }
}

/// `to[col][row] = from[row][col]`, bit for bit. A ragged edge is covered by a tile that overlaps
/// its neighbour, and too few rows by narrower vectors.
template <class T, class D = Tag<T>>
HWY_NOINLINE void transpose_block(const T* from, Index from_pitch, Index rows, Index cols, T* to,
                                  Index to_pitch) {
  constexpr Index height = hn::MaxLanes(D());
  constexpr int width = block_lanes<T>;
  if (rows >= height && cols >= width) {
    for (Index top = 0; top < rows; top += height) {
      const Index row = min(top, rows - height);
      for (Index left = 0; left < cols; left += width) {
        const Index col = min(left, cols - width);
        hn::Vec<D> tile[width];
        HWY_UNROLL(8)
        for (int i = 0; i < width; ++i) {
          tile[i] = load_blocks(D(), from + (row + i) * from_pitch + col, width * from_pitch);
        }
        transpose_blocks(D(), tile);
        HWY_UNROLL(8)
        for (int i = 0; i < width; ++i) hn::StoreU(tile[i], D(), to + (col + i) * to_pitch + row);
      }
    }
  } else if constexpr (height > width) {
    transpose_block<T, hn::Half<D>>(from, from_pitch, rows, cols, to, to_pitch);
  } else {
    transpose_thin(from, from_pitch, rows, cols, to, to_pitch);
  }
}

/// The same for a square with a cache line in each row. `transpose_block` reads a line in pieces,
/// and between them, rows at a pitch that is a power of two evict each other. So where a vector
/// holds a line, this reads each once, at the cost of more shuffles.
template <class T>
HWY_INLINE void transpose_lines(const T* from, Index from_pitch, T* to, Index to_pitch) {
  constexpr Index size = cache_line / sizeof(T);
  if constexpr (lanes<T> != size) {
    transpose_block(from, from_pitch, size, size, to, to_pitch);
  } else {
    Vec<T> rows[size];
    HWY_UNROLL(32)
    for (Index i = 0; i < size; ++i) rows[i] = load(from + i * from_pitch);
    HWY_UNROLL(5)
    for (Index done = 1; done < size; done *= 2) {
      Vec<T> dealt[size];
      HWY_UNROLL(16)
      for (Index i = 0; i < size / 2; ++i) {
        dealt[i] = hn::ConcatEven(Tag<T>(), rows[2 * i + 1], rows[2 * i]);
        dealt[i + size / 2] = hn::ConcatOdd(Tag<T>(), rows[2 * i + 1], rows[2 * i]);
      }
      HWY_UNROLL(32)
      for (Index i = 0; i < size; ++i) rows[i] = dealt[i];
    }
    HWY_UNROLL(32)
    for (Index i = 0; i < size; ++i) store(rows[i], to + i * to_pitch);
  }
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
