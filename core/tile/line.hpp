// Reads and writes one line of a tensor in packs: with one instruction where the pack is whole and
// aligned, and element by element at the edges and for other strides.
#pragma once

#include <cstdint>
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
    if (has_whole_pack(first)) return Backend::store_global(data_ + first, pack);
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

/// A pack from any element on. Narrow elements come by words where they can, with no branch.
template <class Backend, class T>
QUERN_INLINE Pack<T, pack_width<T>> load_unaligned(const T* source) {
  using Values = Pack<T, pack_width<T>>;
  if constexpr (sizeof(T) > 2) {
    return Values::generate([&](int i) { return source[i]; });
  } else {
    const int odd = misalignment<2>(source);
    const std::uint32_t spare = source[odd == 1 ? 0 : 6].bits();
    const std::uint32_t last = source[7].bits();
    std::uint32_t words[5] = {spare << 16, 0, 0, 0, odd == 1 ? last : spare | last << 16};
    QUERN_UNROLL
    for (int i = 0; i < 3; ++i)
      words[i + 1] = Backend::template load<2>(source + odd + 2 * i).words[0];
    Values values;
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i)
      values.words[i] = odd == 1 ? words[i] >> 16 | words[i + 1] << 16 : words[i + 1];
    return values;
  }
}

/// Deals a line of several tensors out to threads, a pack's worth in each slot. Unless the line is
/// made of aligned packs, a slot's elements lie far apart, and neighbouring slots have neighbours.
template <int Tensors>
struct LineSlots {
  LineSlots(const Axis<Tensors>& line, int width, bool has_packs)
      : along(line),
        slots(divide_up(line.extent, width)),
        slot_step(has_packs ? width : 1),
        element_step(has_packs ? 1 : slots),
        full_slots(line.extent % slots == 0 ? slots : line.extent % slots),
        longest(static_cast<int>(has_packs ? width : divide_up(line.extent, slots))) {}

  QUERN_INLINE int elements_of(Index slot) const {
    if (element_step == 1) return clamp_to(along.extent - slot * slot_step, longest);
    return slot < full_slots ? longest : longest - 1;
  }

  /// A slot's elements as a line of their own, in the line that begins at `start`.
  template <class Backend, int Width, class Element>
  QUERN_INLINE Line<Backend, Element, Width> pack_of(Element* start, int tensor, Index slot) const {
    const Index stride = along.strides[tensor];
    return {start + slot * slot_step * stride, element_step * stride, elements_of(slot)};
  }

  Axis<Tensors> along;
  Index slots;
  int slot_step;
  Index element_step;
  Index full_slots;  ///< with the longest number of elements, if those lie apart
  int longest;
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
