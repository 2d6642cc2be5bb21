#pragma once

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>

namespace quern {
namespace detail {

template <class Exec, class X, class Indices, class Y>
constexpr void check_scatter_add_types() {
  check_tensors<Exec, Y, X>();
  check_integers<Exec, Indices>();
  static_assert(
      lists_rows_of<X, Y, Indices>(),
      "quern::scatter_add: x must have the dimensions of indices, and then those of a row of y");
}

}  // namespace detail

/// Enqueues `y[indices[i]] += x[i]` on `exec`, along dimension 0 of `y`, with the same bits each
/// time. An index that is out of range throws on the host, and makes all of `y` NaN on a GPU.
template <detail::Instance Exec, Tensor X, Tensor Indices, Tensor Y>
void scatter_add(const Exec& exec, const X& x, const Indices& indices, const Y& y) {
  detail::check_scatter_add_types<Exec, X, Indices, Y>();
  detail::scatter_add(detail::executor_of(exec), x, indices, y);
}

template <Tensor X, Tensor Indices, Tensor Y>
void scatter_add(const X& x, const Indices& indices, const Y& y) {
  quern::scatter_add(detail::default_instance(y), x, indices, y);
}

/// Enqueues the gradient of `scatter_add`. That of the old `y` is `grad_y` itself.
template <detail::Instance Exec, Tensor X>
void scatter_add_backward(const Exec& exec, const X& grad_y, const TensorRef& indices,
                          const Gradients& gradients) {
  detail::check_data<Exec, X>();
  detail::scatter_add_backward(detail::executor_of(exec), grad_y, indices, gradients);
}

template <Tensor X>
void scatter_add_backward(const X& grad_y, const TensorRef& indices, const Gradients& gradients) {
  quern::scatter_add_backward(detail::default_instance(grad_y), grad_y, indices, gradients);
}

namespace reference {

template <Tensor X, Tensor Indices, Tensor Y>
void scatter_add(const X& x, const Indices& indices, const Y& y) {
  detail::check_scatter_add_types<detail::ReferenceSpace, X, Indices, Y>();
  detail::reference_scatter_add(x, indices, y);
}

template <Tensor X>
void scatter_add_backward(const X& grad_y, const TensorRef& indices, const Gradients& gradients) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_scatter_add_backward(grad_y, indices, gradients);
}

}  // namespace reference
}  // namespace quern
