// Moves blocks of tensors, of any element type and strides, to and from scratch. There a block is
// row-major, and of float or double.
#pragma once

#include <cstddef>
#include <type_traits>

#include "backends/openmp/simd/vector/dense.hpp"
#include "backends/openmp/simd/vector/non_temporal.hpp"
#include "backends/openmp/simd/vector/transpose.hpp"
#include "core/base/layout.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// A matrix whose element type is known at run time. A new one is made member by member: a copy of
/// one that has just been changed would wait for the stores to reach the cache.
template <class Void>
struct Block : Matrix<Void> {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;

  HWY_INLINE Block moved(Index elements) const { return cut(elements, this->rows, this->cols); }

  /// Up to `height` rows and `width` columns, from `(row, col)` on.
  HWY_INLINE Block part(Index row, Index col, Index height, Index width) const {
    return cut(row * this->row_stride + col * this->col_stride, min(height, this->rows - row),
               min(width, this->cols - col));
  }

  /// As one row, if it has no gaps and neither has its place in scratch.
  HWY_INLINE Block joined(Index pitch) const {
    const bool joins = is_gapless() && pitch == this->cols;
    return cut(0, joins ? 1 : this->rows, joins ? this->rows * this->cols : this->cols);
  }

  HWY_INLINE Block transposed() const {
    return {{this->data, this->cols, this->rows, this->col_stride, this->row_stride}, type};
  }

  Block<const void> readable() const {
    return {{this->data, this->rows, this->cols, this->row_stride, this->col_stride}, type};
  }

  bool is_column_major() const {
    return this->row_stride == 1 && this->rows > 1 && this->col_stride != 0 &&
           this->col_stride != 1;
  }

  bool is_gapless() const {
    return this->col_stride == 1 && (this->row_stride == this->cols || this->rows == 1);
  }

  template <class T>
  bool holds() const {
    return type == *element_type_of<T>();
  }

  /// Whether it is as it would be in scratch.
  template <class Real>
  bool is_dense() const {
    return holds<Real>() && this->col_stride == 1 && this->cols % lanes<Real> == 0;
  }

  HWY_INLINE Block cut(Index offset, Index height, Index width) const {
    Byte* const first = static_cast<Byte*>(this->data) + offset * size_of(type);
    return {{first, height, width, this->row_stride, this->col_stride}, type};
  }

  ElementType type;
};

using Source = Block<const void>;
using Sink = Block<void>;

/// Calls `visit(T{})` for the C++ type of data that is computed in `Real`, or if the types are
/// `Mixed` of any that is no wider.
template <class Real, bool Mixed = false, class Visit>
HWY_INLINE void with_element(ElementType type, const Visit& visit) {
  if constexpr (Mixed && std::is_same_v<Real, double>) {
    if (type == ElementType::float32) return visit(float{});
  }
  if constexpr (Mixed || std::is_same_v<Real, float>) {
    if (type == ElementType::bfloat16) return visit(bfloat16{});
    if (type == ElementType::float16) return visit(float16{});
  }
  visit(Real{});
}

template <class Real, bool Mixed = false>
HWY_INLINE void load_rows(const Source& source, Dense<Real> to) {
  const Source from = source.joined(to.pitch);
  if (from.holds<bool>()) return load_matrix(from.as<const bool>(0), to);
  with_element<Real, Mixed>(from.type,
                            [&]<class T>(T /*tag*/) { load_matrix(from.as<const T>(0), to); });
}

template <class Real, bool Mixed = false>
HWY_INLINE void store_rows(Readable<Real> from, const Sink& sink) {
  const Sink to = sink.joined(from.pitch);
  with_element<Real, Mixed>(to.type,
                            [&]<class T>(T /*tag*/) { store_matrix<Real>(from, to.as<T>(0)); });
}

/// The rows of `sink` must be contiguous.
template <class Real>
HWY_NOINLINE void store_rows_non_temporal(Readable<Real> from, const Sink& sink) {
  with_element<Real>(sink.type, [&]<class T>(T /*tag*/) {
    for (Index row = 0; row < sink.rows; ++row) {
      copy_non_temporal(from[row], sink.cols, sink.as<T>(row * sink.row_stride).data);
    }
  });
}

/// Calls `move(part, row, col, patch)` for parts of a column-major block, each transposed, and with
/// room for it that stays in the first cache. Columns with no gaps between them get none there.
template <class Real, class Void, class Move>
HWY_INLINE void for_each_patch(const Block<Void>& block, const Move& move) {
  constexpr Index height = 128;
  constexpr Index fewest = 16;
  alignas(cache_line) Real patch[fewest * height];
  const Index pitch = block.col_stride == block.rows ? min(block.rows, height) : height;
  const Index width = height / pitch * fewest;
  for (Index col = 0; col < block.cols; col += width) {
    for (Index row = 0; row < block.rows; row += height) {
      move(block.part(row, col, height, width).transposed(), row, col, Dense<Real>{patch, pitch});
    }
  }
}

/// Fills each row's last vector up with zeros, except where the pitch puts the next row there.
template <class Real, bool Mixed = false>
HWY_NOINLINE void load_block(const Source& from, Dense<Real> to) {
  if (!from.is_column_major()) return load_rows<Real, Mixed>(from, to);
  if (const Index loose = from.cols % lanes<Real>; loose > 0) {
    for (Index row = 0; row < from.rows; ++row) store(zeros<Real>(), to[row] + from.cols - loose);
  }
  if (from.holds<Real>()) {
    return transpose_block(static_cast<const Real*>(from.data), from.col_stride, from.cols,
                           from.rows, to.data, to.pitch);
  }
  for_each_patch<Real>(from, [&](const Source& part, Index row, Index col, Dense<Real> patch) {
    load_rows<Real, Mixed>(part, patch);
    transpose_block(patch.data, patch.pitch, part.rows, part.cols, to[row] + col, to.pitch);
  });
}

/// Its stores are `non_temporal` if asked, wherever the sink allows that.
template <class Real, bool Mixed = false>
HWY_NOINLINE void store_block(Readable<Real> from, const Sink& to, bool non_temporal = false) {
  // A short row of narrow elements has too few whole lines.
  if (!Mixed && non_temporal && to.col_stride == 1 && (to.holds<Real>() || to.cols >= 512)) {
    store_rows_non_temporal<Real>(from, to);
  } else if (!to.is_column_major()) {
    store_rows<Real, Mixed>(from, to);
  } else if (to.holds<Real>()) {
    transpose_block(from.data, from.pitch, to.rows, to.cols, static_cast<Real*>(to.data),
                    to.col_stride);
  } else {
    for_each_patch<Real>(to, [&](const Sink& part, Index row, Index col, Dense<Real> patch) {
      transpose_block(from[row] + col, from.pitch, part.cols, part.rows, patch.data, patch.pitch);
      store_rows<Real, Mixed>(patch, part);
    });
  }
}

/// The block where it lies, if it is dense, and otherwise its copy in `room`.
template <class Real>
HWY_INLINE Dense<const Real> view(const Source& block, Dense<Real> room) {
  if (block.is_dense<Real>()) return {static_cast<const Real*>(block.data), block.row_stride};
  const bool repeats = block.row_stride == 0;
  load_block(repeats ? block.part(0, 0, 1, block.cols) : block, room);
  return {room.data, repeats ? 0 : room.pitch};
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
