// How the reference reaches a tensor's elements: one at a time, by index, in a wide type. It shares
// the checks with the kernels, and nothing else.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include <quern/detail/basic_tensor_ref.hpp>

#include "core/runtime/dispatch.hpp"

namespace quern::detail::serial {

using Wide = long double;

inline constexpr Wide minus_infinity = -std::numeric_limits<Wide>::infinity();

/// The element offset of `index`, aligned at the right and broadcast as in NumPy.
inline Index offset_of(const TensorRef& tensor, const Dims& index) {
  Index offset = 0;
  for (int back = 1; back <= std::min(tensor.rank(), index.size()); ++back) {
    if (tensor.extent(-back) > 1) offset += index[index.size() - back] * tensor.stride(-back);
  }
  return offset;
}

/// `tensor` repeated up to `extents`, as in NumPy.
inline TensorRef broadcast_to(const TensorRef& tensor, const Dims& extents) {
  Dims strides;
  for (int dim = -extents.size(); dim < 0; ++dim) {
    strides.push_back(dim >= -tensor.rank() && tensor.extent(dim) > 1 ? tensor.stride(dim) : 0);
  }
  return tensor.with_layout(extents, strides);
}

/// A mask's elements read as 0 and 1.
inline Wide read(const TensorRef& tensor, Index offset) {
  if (tensor.type() == ElementType::boolean) {
    return static_cast<const unsigned char*>(tensor.data())[offset] == 0 ? 0 : 1;
  }
  return with_type(tensor.type(), [&]<class T>() -> Wide {
    return static_cast<double>(static_cast<const T*>(tensor.data())[offset]);
  });
}

inline Wide read_at(const TensorRef& tensor, const Dims& index) {
  return read(tensor, offset_of(tensor, index));
}

inline Index integer_at(const TensorRef& tensor, const Dims& index) {
  const Index offset = offset_of(tensor, index);
  if (tensor.type() == ElementType::int32)
    return static_cast<const std::int32_t*>(tensor.data())[offset];
  return static_cast<const std::int64_t*>(tensor.data())[offset];
}

inline void write(const MutableTensorRef& tensor, Index offset, Wide value) {
  with_type(tensor.type(),
            [&]<class T>() { static_cast<T*>(tensor.data())[offset] = static_cast<T>(value); });
}

/// The elements from `index` on along `dim`.
inline std::vector<Wide> read_line(const TensorRef& tensor, const Dims& index, int dim) {
  const Index start = offset_of(tensor, index);
  std::vector<Wide> line(tensor.extent(dim));
  for (Index i = 0; i < tensor.extent(dim); ++i) {
    line[i] = read(tensor, start + i * tensor.stride(dim));
  }
  return line;
}

inline void write_line(const MutableTensorRef& tensor, const Dims& index, int dim,
                       const std::vector<Wide>& line) {
  const Index start = offset_of(tensor, index);
  for (Index i = 0; i < tensor.extent(dim); ++i) {
    write(tensor, start + i * tensor.stride(dim), line[i]);
  }
}

/// Parallel lines of a tensor, read once for the many products in which each takes part.
class LineCopies {
 public:
  struct Steps {
    Index count;
    Index stride;
  };

  LineCopies(const TensorRef& tensor, Index start, Steps across, Steps along)
      : length_(along.count) {
    values_.reserve(across.count * along.count);
    for (Index line = 0; line < across.count; ++line) {
      for (Index i = 0; i < along.count; ++i) {
        values_.push_back(
            static_cast<double>(read(tensor, start + line * across.stride + i * along.stride)));
      }
    }
  }

  std::span<const double> operator[](Index line) const {
    return std::span(values_).subspan(line * length_, length_);
  }

 private:
  Index length_;
  std::vector<double> values_;
};

inline Wide dot(std::span<const double> a, std::span<const double> b) {
  Wide sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += Wide{a[i]} * b[i];
  return sum;
}

/// Calls `visit(index)` for every index within `extents`, in row-major order.
template <class Visit>
void for_each_index(const Dims& extents, const Visit& visit) {
  if (std::ranges::find(extents, 0) != extents.end()) return;
  Dims index = extents;
  for (int dim = 0; dim < index.size(); ++dim) index[dim] = 0;
  for (int dim = 0; dim >= 0;) {
    visit(index);
    for (dim = index.size() - 1; dim >= 0 && ++index[dim] == extents[dim]; --dim) index[dim] = 0;
  }
}

/// Sets each element to `value(index)`.
template <class Value>
void tabulate(const MutableTensorRef& tensor, const Value& value) {
  for_each_index(tensor.extents(),
                 [&](const Dims& index) { write(tensor, offset_of(tensor, index), value(index)); });
}

/// Calls `visit(index)` for the start of every line along `dim`.
template <class Visit>
void for_each_line(Dims extents, int dim, const Visit& visit) {
  Index& length = extents[dim < 0 ? dim + extents.size() : dim];
  length = std::min<Index>(length, 1);
  for_each_index(extents, visit);
}

}  // namespace quern::detail::serial
