// Moves blocks of tensors, of any element type and strides, to and from scratch. There a block is
// row-major, of float or double, and each row is whole vectors.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "backends/openmp/simd/vector/non_temporal.hpp"
#include "backends/openmp/simd/vector/transpose.hpp"
#include "core/base/layout.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// A matrix whose element type is known at run time.
template <class Void>
struct Block : Matrix<Void> {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;

  Block moved(Index elements) const {
    Block other = *this;
    other.data = static_cast<Byte*>(this->data) + elements * size_of(type);
    return other;
  }

  /// Up to `height` rows and `width` columns, from `(row, col)` on.
  Block part(Index row, Index col, Index height, Index width) const {
    Block other = moved(row * this->row_stride + col * this->col_stride);
    other.rows = min(height, this->rows - row);
    other.cols = min(width, this->cols - col);
    return other;
  }

  Block transposed() const { return {Matrix<Void>::transposed(), type}; }

  Block<const void> readable() const {
    return {{this->data, this->rows, this->cols, this->row_stride, this->col_stride}, type};
  }

  bool is_column_major() const {
    return this->row_stride == 1 && this->rows > 1 && this->col_stride != 0 &&
           this->col_stride != 1;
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

  ElementType type;
};

using Source = Block<const void>;
using Sink = Block<void>;

/// Rows of whole vectors.
template <class Real>
struct Dense {
  Real* operator[](Index row) const { return data + row * pitch; }
  Dense from(Index row, Index col = 0) const { return {data + row * pitch + col, pitch}; }
  operator Dense<const Real>() const { return {data, pitch}; }

  Real* data;
  Index pitch;
};

template <class Real>
using Readable = Dense<const std::type_identity_t<Real>>;

/// Room for a row of `cols`. Long rows get an odd number of cache lines, so that a column spreads
/// over all of a cache's sets.
template <class Real>
constexpr Index pitch_for(Index cols) {
  constexpr Index line = cache_line / sizeof(Real);
  return cols < 4 * line ? in_whole_vectors<Real>(cols) : (divide_up(cols, line) | 1) * line;
}

/// Calls `visit(T{})` for the C++ type of data that is computed in `Real`.
template <class Real, class Visit>
HWY_INLINE void with_element(ElementType type, const Visit& visit) {
  if constexpr (std::is_same_v<Real, float>) {
    if (type == ElementType::bfloat16) return visit(bfloat16{});
    if (type == ElementType::float16) return visit(float16{});
  }
  visit(Real{});
}

template <class Real, class T>
void load_rows_of(const Matrix<const T>& block, Dense<Real> to) {
  const auto [data, rows, cols, row_stride, step] = block;
  for (Index row = 0; row < rows; ++row) {
    const T* const from = data + row * row_stride;
    Index col = 0;
    if (step == 1) {
      HWY_UNROLL(2)
      for (; col + lanes<Real> <= cols; col += lanes<Real>) {
        store(load_as<Real>(from + col), to[row] + col);
      }
    } else if (step == 0 && cols >= lanes<Real>) {
      const Vec<Real> same = splat(hn::GetLane(load_some<Real>(from, 1)));
      for (; col + lanes<Real> <= cols; col += lanes<Real>) store(same, to[row] + col);
    } else if constexpr (std::is_same_v<T, Real>) {
      HWY_UNROLL(4)
      for (const Index whole = cols - cols % lanes<Real>; col < whole; ++col)
        to[row][col] = from[col * step];
    }
    for (; col < cols; col += lanes<Real>) {
      store(load_some<Real>(from + col * step, cols - col, step), to[row] + col);
    }
  }
}

template <class Real>
HWY_NOINLINE void load_rows(const Source& from, Dense<Real> to) {
  if (from.holds<bool>()) return load_rows_of(from.as<const bool>(0), to);
  with_element<Real>(from.type, [&]<class T>(T /*tag*/) { load_rows_of(from.as<const T>(0), to); });
}

template <class Real>
HWY_NOINLINE void store_rows(Readable<Real> from, const Sink& sink) {
  with_element<Real>(sink.type, [&]<class T>(T /*tag*/) {
    const auto [data, rows, cols, row_stride, step] = sink.as<T>(0);
    for (Index row = 0; row < rows; ++row) {
      T* const to = data + row * row_stride;
      Index col = 0;
      if (step == 1) {
        HWY_UNROLL(2)
        for (; col + lanes<Real> <= cols; col += lanes<Real>)
          store(load(from[row] + col), to + col);
      }
      for (; col < cols; col += lanes<Real>) {
        store_some(load(from[row] + col), to + col * step, cols - col, step);
      }
    }
  });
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

/// A patch's part as one row, if it has no gaps. Short rows would be converted element by element.
template <class Void>
Block<Void> joined(Block<Void> part, Index pitch) {
  if (part.row_stride == part.cols && pitch == part.cols) part.cols *= std::exchange(part.rows, 1);
  return part;
}

/// Fills each row's last vector up with zeros.
template <class Real>
HWY_NOINLINE void load_block(const Source& from, Dense<Real> to) {
  if (!from.is_column_major()) return load_rows(from, to);
  if (const Index loose = from.cols % lanes<Real>; loose > 0) {
    for (Index row = 0; row < from.rows; ++row) store(zeros<Real>(), to[row] + from.cols - loose);
  }
  if (from.holds<Real>()) {
    return transpose_block(static_cast<const Real*>(from.data), from.col_stride, from.cols,
                           from.rows, to.data, to.pitch);
  }
  for_each_patch<Real>(from, [&](const Source& part, Index row, Index col, Dense<Real> patch) {
    load_rows(joined(part, patch.pitch), patch);
    transpose_block(patch.data, patch.pitch, part.rows, part.cols, to[row] + col, to.pitch);
  });
}

/// Its stores are `non_temporal` if asked, wherever the sink allows that.
template <class Real>
HWY_NOINLINE void store_block(Readable<Real> from, const Sink& to, bool non_temporal = false) {
  // A short row of narrow elements has too few whole lines.
  if (non_temporal && to.col_stride == 1 && (to.holds<Real>() || to.cols >= 512)) {
    store_rows_non_temporal<Real>(from, to);
  } else if (!to.is_column_major()) {
    store_rows<Real>(from, to);
  } else if (to.holds<Real>()) {
    transpose_block(from.data, from.pitch, to.rows, to.cols, static_cast<Real*>(to.data),
                    to.col_stride);
  } else {
    for_each_patch<Real>(to, [&](const Sink& part, Index row, Index col, Dense<Real> patch) {
      transpose_block(from[row] + col, from.pitch, part.cols, part.rows, patch.data, patch.pitch);
      store_rows<Real>(patch, joined(part, patch.pitch));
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
