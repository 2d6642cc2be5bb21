#pragma once

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>

namespace quern {
namespace detail {

template <class Exec, class X, class Indices, class Y>
constexpr void check_gather_types() {
  check_tensors<Exec, Y, X>();
  check_integers<Exec, Indices>();
  static_assert(
      lists_rows_of<Y, X, Indices>(),
      "quern::gather: y must have the dimensions of indices, and then those of a row of x");
}

}  // namespace detail

/// Enqueues `y[i] = x[indices[i]]` on `exec`, along dimension 0 of `x`. `indices` has any rank. One
/// that is out of range throws on the host, and gives a row of NaN on a GPU.
template <detail::Instance Exec, Tensor X, Tensor Indices, Tensor Y>
void gather(const Exec& exec, const X& x, const Indices& indices, const Y& y) {
  detail::check_gather_types<Exec, X, Indices, Y>();
  detail::gather(detail::executor_of(exec), x, indices, y);
}

template <Tensor X, Tensor Indices, Tensor Y>
void gather(const X& x, const Indices& indices, const Y& y) {
  quern::gather(detail::default_instance(y), x, indices, y);
}

/// Enqueues the gradient of `gather`. A row that no index names gets zeros.
template <detail::Instance Exec, Tensor X>
void gather_backward(const Exec& exec, const X& grad_y, const TensorRef& indices,
                     const Gradients& gradients) {
  detail::check_data<Exec, X>();
  detail::gather_backward(detail::executor_of(exec), grad_y, indices, gradients);
}

template <Tensor X>
void gather_backward(const X& grad_y, const TensorRef& indices, const Gradients& gradients) {
  quern::gather_backward(detail::default_instance(grad_y), grad_y, indices, gradients);
}

namespace reference {

template <Tensor X, Tensor Indices, Tensor Y>
void gather(const X& x, const Indices& indices, const Y& y) {
  detail::check_gather_types<detail::ReferenceSpace, X, Indices, Y>();
  detail::reference_gather(x, indices, y);
}

template <Tensor X>
void gather_backward(const X& grad_y, const TensorRef& indices, const Gradients& gradients) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_gather_backward(grad_y, indices, gradients);
}

}  // namespace reference
}  // namespace quern
