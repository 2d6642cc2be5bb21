// Canonical descriptions of where elements lie. Any View's layout comes down to one of these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <quern/element_type.hpp>

#include "core/base/numbers.hpp"

namespace quern::detail {

/// Moves an untyped pointer by some elements, unless it is null.
template <class Void>
void advance(Void*& data, ElementType type, Index elements) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  if (data != nullptr) data = static_cast<Byte*>(data) + elements * size_of(type);
}

/// One dimension that several tensors share: the inputs first, the output last.
template <int Tensors>
struct Axis {
  Index extent = 1;
  Index strides[Tensors] = {};
};

template <int Tensors>
struct Offsets {
  QUERN_INLINE Index operator[](int tensor) const { return values[tensor]; }

  Index values[Tensors] = {};
};

/// Numbers the positions of some axes, the first fastest.
template <int Tensors>
struct IndexMap {
  /// Where position `index`, of `count`, lies in each tensor.
  QUERN_INLINE Offsets<Tensors> operator[](Index index) const {
    Offsets<Tensors> offsets;
    const auto advance = [&](const Axis<Tensors>& axis, Index steps) {
      QUERN_UNROLL
      for (int i = 0; i < Tensors; ++i) offsets.values[i] += steps * axis.strides[i];
    };
    advance(axes[0], rank <= 1 ? index : divmod(index, axes[0].extent));
    QUERN_UNROLL_BY(1)
    for (int axis = 1; axis < rank; ++axis) advance(axes[axis], divmod(index, axes[axis].extent));
    return offsets;
  }

  Index count = 1;
  int rank = 0;
  Axis<Tensors> axes[max_rank] = {};
};

template <class T>
struct Matrix {
  /// What lies below and to the right of `(row, col)`.
  QUERN_INLINE Matrix from(Index row, Index col) const {
    return {data + row * row_stride + col * col_stride, rows - row, cols - col, row_stride,
            col_stride};
  }

  QUERN_INLINE Matrix transposed() const { return {data, cols, rows, col_stride, row_stride}; }

  /// This untyped matrix with elements of type `Element`, moved by `offset` of them.
  template <class Element>
  QUERN_INLINE Matrix<Element> as(Index offset) const {
    return {static_cast<Element*>(data) + offset, rows, cols, row_stride, col_stride};
  }

  T* data;
  Index rows;
  Index cols;
  Index row_stride;
  Index col_stride;
};

/// A vector of lengths or offsets, or none.
struct Integers {
  QUERN_INLINE explicit operator bool() const { return data != nullptr; }

  QUERN_INLINE Index operator[](Index i) const {
    return type == ElementType::int32 ? static_cast<const std::int32_t*>(data)[i * stride]
                                      : static_cast<const std::int64_t*>(data)[i * stride];
  }

  const void* data = nullptr;
  Index stride = 0;
  ElementType type = ElementType::int64;
};

/// An input and an output of one shape, as a set of lines.
struct Lines {
  double elements() const { return static_cast<double>(along.extent * starts.count); }

  const void* x;
  void* y;
  ElementType type;
  Axis<2> along;
  IndexMap<2> starts;
};

/// The same as a set of planes: `across` is the axis on which the input is most closely packed.
struct Planes {
  double elements() const {
    return static_cast<double>(along.extent * across.extent * starts.count);
  }

  /// One plane of the input, with a row for each position `along`.
  template <class T>
  QUERN_INLINE Matrix<const T> input(const Offsets<2>& start) const {
    return {static_cast<const T*>(x) + start[0], along.extent, across.extent, along.strides[0],
            across.strides[0]};
  }

  template <class T>
  QUERN_INLINE Matrix<T> output(const Offsets<2>& start) const {
    return {static_cast<T*>(y) + start[1], along.extent, across.extent, along.strides[1],
            across.strides[1]};
  }

  const void* x;
  void* y;
  ElementType type;
  Axis<2> along;
  Axis<2> across;
  IndexMap<2> starts;
};

}  // namespace quern::detail
