// The memory that a kernel will read, so that a back end can ask for it before the kernel starts.
#pragma once

#include <array>
#include <cstddef>

#include "core/base/layout.hpp"

namespace quern::detail {

/// The bytes from a tensor's lowest element to its highest.
class Footprint {
 public:
  Footprint() = default;
  /// Of one element, or of none if `data` is null.
  Footprint(const void* data, ElementType type)
      : first_(static_cast<const std::byte*>(data)),
        size_(data == nullptr ? 0 : size_of(type)),
        span_(size_),
        used_(size_) {}

  /// With one more axis.
  Footprint along(Index extent, Index stride) const {
    if (extent == 0) return {};
    if (stride == 0 || size_ == 0) return *this;
    Footprint wider = *this;
    const Index reach = (extent - 1) * stride * size_;
    wider.first_ += min(reach, 0);
    wider.span_ += max(reach, -reach);
    wider.used_ *= double(extent);
    return wider;
  }

  template <int Tensors>
  Footprint along(const IndexMap<Tensors>& map, int tensor) const {
    Footprint wider = *this;
    for (int i = 0; i < map.rank; ++i)
      wider = wider.along(map.axes[i].extent, map.axes[i].strides[tensor]);
    return wider;
  }

  const std::byte* first() const { return first_; }

  /// None, if most of them are gaps.
  Index bytes() const { return double(span_) <= 2 * used_ ? span_ : 0; }

 private:
  const std::byte* first_ = nullptr;
  int size_ = 0;
  Index span_ = 0;
  double used_ = 0;
};

inline Footprint footprint_of(const Matrix<const void>& matrix, ElementType type) {
  return Footprint(matrix.data, type)
      .along(matrix.rows, matrix.row_stride)
      .along(matrix.cols, matrix.col_stride);
}

/// Of the input.
inline Footprint footprint_of(const Lines& lines) {
  return Footprint(lines.x, lines.type)
      .along(lines.along.extent, lines.along.strides[0])
      .along(lines.starts, 0);
}

/// Of a kernel's first few inputs.
using Footprints = std::array<Footprint, 4>;

/// Of a problem that is a set of lines, as those of the patterns are.
template <class Problem>
Footprints footprints_of_lines(const Problem& lines) {
  Footprints all;
  for (int i = 0; i < min(Problem::inputs, int{all.size()}); ++i) {
    all[i] = Footprint(lines.data[i], lines.types[i])
                 .along(lines.along.extent, lines.along.strides[i])
                 .along(lines.starts, i);
  }
  return all;
}

}  // namespace quern::detail
