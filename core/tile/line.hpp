// Reads and writes one line of a tensor in packs: with one instruction where the pack is whole and
// aligned, and element by element at the edges and for other strides.
#pragma once

#include <type_traits>

#include "core/base/layout.hpp"
#include "core/base/pack.hpp"

namespace quern::detail {

template <class Backend, class Element, int Width>
class Line {
  using T = std::remove_const_t<Element>;

 public:
  QUERN_INLINE Line(Element* data, Index stride, Index length)
      : data_(data),
        stride_(stride),
        length_(length),
        packed_(Width > 1 && stride == 1 && misalignment<Width>(data) == 0) {}

  /// Elements from `first`, a multiple of `Width`, with zeros for those that the line lacks.
  QUERN_INLINE Pack<T, Width> load(Index first) const {
    if (has_whole_pack(first)) return Backend::template load<Width>(data_ + first);
    if (first >= length_) return Pack<T, Width>::filled(T{});
    return Pack<T, Width>::generate(
        [&](int i) { return has(first + i) ? data_[(first + i) * stride_] : T{}; });
  }

  QUERN_INLINE void store(Index first, const Pack<T, Width>& pack) const {
    if (has_whole_pack(first)) return Backend::store(data_ + first, pack);
    QUERN_UNROLL
    for (int i = 0; i < Width; ++i) {
      if (has(first + i)) data_[(first + i) * stride_] = pack[i];
    }
  }

 private:
  QUERN_INLINE bool has(Index i) const { return i < length_; }

  QUERN_INLINE bool has_whole_pack(Index first) const {
    return packed_ && first + Width <= length_;
  }

  Element* data_;
  Index stride_;
  Index length_;
  bool packed_;
};

/// Whether every row can be cut into packs from its start.
template <int Width, class Element>
QUERN_INLINE bool has_packed_rows(const Matrix<Element>& matrix) {
  return matrix.col_stride == 1 && matrix.row_stride % Width == 0 &&
         misalignment<Width>(matrix.data) == 0;
}

/// A `row` past the last is empty.
template <class Backend, int Width, class Element>
QUERN_INLINE Line<Backend, Element, Width> row_of(const Matrix<Element>& matrix, Index row) {
  return {matrix.data + row * matrix.row_stride, matrix.col_stride,
          row < matrix.rows ? matrix.cols : 0};
}

}  // namespace quern::detail
