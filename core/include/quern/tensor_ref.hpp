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

namespace detail {

/// A reference to some of a `T`'s elements, as writable as those were.
template <Tensor T>
RefTo<T> as_part_of(const TensorRef& part) {
  return {const_cast<void*>(part.data()), part.type(), part.memory(), part.extents(),
          part.strides()};
}

}  // namespace detail

/// `tensor` with its last two dimensions swapped.
template <Tensor T>
RefTo<T> transposed(const T& tensor) {
  return detail::as_part_of<T>(detail::transposed(tensor));
}

/// `tensor` with dimension `order[i]` as its dimension `i`.
template <Tensor T>
RefTo<T> permuted(const T& tensor, const Dims& order) {
  return detail::as_part_of<T>(detail::permuted(tensor, order));
}

/// `tensor`'s elements, counted in row-major order, under new extents, of which one may be -1 for
/// "the rest". Throws `std::invalid_argument` if that would need a copy.
template <Tensor T>
RefTo<T> reshaped(const T& tensor, const Dims& extents) {
  return detail::as_part_of<T>(detail::reshaped(tensor, extents));
}

/// `tensor` with every `step`th position of `dim`, from `begin` up to but not including `end`. A
/// negative dimension or position counts from the end.
template <Tensor T>
RefTo<T> sliced(const T& tensor, int dim, Index begin, Index end, Index step = 1) {
  return detail::as_part_of<T>(detail::sliced(tensor, dim, begin, end, step));
}

/// `tensor` at one position of `dim`, and without that dimension.
template <Tensor T>
RefTo<T> selected(const T& tensor, int dim, Index index) {
  return detail::as_part_of<T>(detail::selected(tensor, dim, index));
}

/// `tensor` broadcast to `extents` as in NumPy, where -1 keeps one of its own.
template <Tensor T>
RefTo<T> expanded(const T& tensor, const Dims& extents) {
  return detail::as_part_of<T>(detail::expanded(tensor, extents));
}

}  // namespace quern
