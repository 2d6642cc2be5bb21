// The tensor references themselves. This header leaves out Kokkos_Core.hpp, so the library's
// checks compile quickly; <quern/tensor_ref.hpp> adds the conversion from Views.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <type_traits>

#include <quern/dims.hpp>
#include <quern/element_type.hpp>

namespace quern {

/// Who can reach a tensor's memory.
enum class Memory : std::uint8_t {
  host,    ///< host execution spaces
  device,  ///< the GPU's execution space
  shared,  ///< both: managed or pinned memory
};

namespace detail {

template <class View>
struct ViewAdapter;

Dims row_major_strides(const Dims& extents);

}  // namespace detail

/// A tensor that somebody else owns: `TensorRef` or `MutableTensorRef`. Strides count elements
/// and may be zero or negative. The operations check a reference when they receive it.
template <class Void>
class BasicTensorRef {
 public:
  BasicTensorRef(Void* data, ElementType type, Memory memory, const Dims& extents,
                 const Dims& strides)
      : data_(data), extents_(extents), strides_(strides), type_(type), memory_(memory) {
    if (extents.size() != strides.size()) {
      throw std::invalid_argument("quern::TensorRef: there must be one stride for each extent");
    }
  }

  template <class T>
  BasicTensorRef(T* data, Memory memory, const Dims& extents, const Dims& strides)
      : BasicTensorRef(data, type_of<T>(), memory, extents, strides) {}

  /// Dense and row-major.
  template <class T>
  BasicTensorRef(T* data, Memory memory, const Dims& extents)
      : BasicTensorRef(data, memory, extents, detail::row_major_strides(extents)) {}

  /// Writable converts to read-only.
  template <class Other>
  requires(std::is_const_v<Void> && !std::is_const_v<Other>)
      BasicTensorRef(const BasicTensorRef<Other>& other)
      : BasicTensorRef(other.data(), other.type(), other.memory(), other.extents(),
                       other.strides()) {}

  /// From a Kokkos View, which must outlive the work that uses the reference.
  template <class View, class = typename View::array_layout>
  BasicTensorRef(const View& view)
      : BasicTensorRef(detail::ViewAdapter<View>::template convert<Void>(view)) {}

  Void* data() const { return data_; }
  ElementType type() const { return type_; }
  Memory memory() const { return memory_; }
  int rank() const { return extents_.size(); }
  const Dims& extents() const { return extents_; }
  const Dims& strides() const { return strides_; }

  /// A negative `dim` counts from the last. One that the tensor lacks throws `std::out_of_range`.
  Index extent(int dim) const { return extents_[position_of(dim)]; }
  Index stride(int dim) const { return strides_[position_of(dim)]; }

  /// The number of elements.
  Index size() const {
    std::uint64_t count = 1;  // unsigned, as the extents before a zero may overflow
    for (const Index extent : extents_) count *= static_cast<std::uint64_t>(extent);
    return static_cast<Index>(count);
  }

  /// The same memory under other extents and strides.
  BasicTensorRef with_layout(const Dims& extents, const Dims& strides) const {
    return {data_, type_, memory_, extents, strides};
  }

 private:
  int position_of(int dim) const {
    if (dim < -rank() || dim >= rank())
      throw std::out_of_range("quern::TensorRef: no such dimension");
    return dim < 0 ? dim + rank() : dim;
  }

  template <class T>
  static constexpr ElementType type_of() {
    constexpr auto type = element_type_of<T>();
    static_assert(type.has_value(), "quern: this type cannot be a tensor's element");
    return *type;
  }

  Void* data_;
  Dims extents_;
  Dims strides_;
  ElementType type_;
  Memory memory_;
};

using TensorRef = BasicTensorRef<const void>;
using MutableTensorRef = BasicTensorRef<void>;

namespace detail {

TensorRef transposed(const TensorRef& tensor);
TensorRef permuted(const TensorRef& tensor, const Dims& order);
TensorRef reshaped(const TensorRef& tensor, const Dims& extents);
TensorRef sliced(const TensorRef& tensor, int dim, Index begin, Index end, Index step);
TensorRef selected(const TensorRef& tensor, int dim, Index index);
TensorRef expanded(const TensorRef& tensor, const Dims& extents);

}  // namespace detail
}  // namespace quern
