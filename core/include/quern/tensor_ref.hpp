// Tensors as the operations see them, and ways to rearrange one without copying it.
#pragma once

#include <concepts>
#include <type_traits>

#include <Kokkos_Core.hpp>

#include <quern/detail/basic_tensor_ref.hpp>
#include <quern/detail/view_adapter.hpp>

namespace quern {

/// What an operation takes: a Kokkos View of any layout, or a reference.
template <class T>
concept Tensor =
    Kokkos::is_view_v<T> || std::same_as<T, TensorRef> || std::same_as<T, MutableTensorRef>;

namespace detail {

template <Tensor T>
constexpr bool is_writable() {
  if constexpr (Kokkos::is_view_v<T>) {
    return ViewAdapter<T>::writable;
  } else {
    return std::same_as<T, MutableTensorRef>;
  }
}

}  // namespace detail

/// The reference to a `T`: writable if `T` is.
template <Tensor T>
using RefTo = std::conditional_t<detail::is_writable<T>(), MutableTensorRef, TensorRef>;

/// `tensor` with its last two dimensions swapped.
template <Tensor T>
RefTo<T> transposed(const T& tensor) {
  const TensorRef result = detail::transposed(tensor);
  return RefTo<T>(tensor).with_layout(result.extents(), result.strides());
}

/// `tensor` with dimension `order[i]` as its dimension `i`.
template <Tensor T>
RefTo<T> permuted(const T& tensor, const Dims& order) {
  const TensorRef result = detail::permuted(tensor, order);
  return RefTo<T>(tensor).with_layout(result.extents(), result.strides());
}

/// `tensor`'s elements, counted in row-major order, under new extents, of which one may be -1 for
/// "the rest". Throws `std::invalid_argument` if that would need a copy.
template <Tensor T>
RefTo<T> reshaped(const T& tensor, const Dims& extents) {
  const TensorRef result = detail::reshaped(tensor, extents);
  return RefTo<T>(tensor).with_layout(result.extents(), result.strides());
}

}  // namespace quern
