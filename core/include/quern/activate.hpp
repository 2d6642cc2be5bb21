#pragma once

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class Exec, class X, class Y>
constexpr void check_activate_types() {
  check_tensors<Exec, Y, X>();
  static_assert(same_rank<X, Y>(), "quern::activate: x and y must have one rank");
}

}  // namespace detail

/// Enqueues `y = activation(x)` on `exec`. `y` may be `x`.
template <detail::Instance Exec, Tensor X, Tensor Y>
void activate(const Exec& exec, const X& x, const Y& y, Activation activation) {
  detail::check_activate_types<Exec, X, Y>();
  detail::activate(detail::executor_of(exec), x, y, activation);
}

template <Tensor X, Tensor Y>
void activate(const X& x, const Y& y, Activation activation) {
  quern::activate(detail::default_instance(y), x, y, activation);
}

/// Enqueues the gradient of `activate`. It may be in place of `grad_y`.
template <detail::Instance Exec, Tensor X>
void activate_backward(const Exec& exec, const TensorRef& grad_y, const X& x,
                       const Gradients& gradients, Activation activation) {
  detail::check_data<Exec, X>();
  detail::activate_backward(detail::executor_of(exec), grad_y, x, gradients, activation);
}

template <Tensor X>
void activate_backward(const TensorRef& grad_y, const X& x, const Gradients& gradients,
                       Activation activation) {
  quern::activate_backward(detail::default_instance(x), grad_y, x, gradients, activation);
}

namespace reference {

template <Tensor X, Tensor Y>
void activate(const X& x, const Y& y, Activation activation) {
  detail::check_activate_types<detail::ReferenceSpace, X, Y>();
  detail::reference_activate(x, y, activation);
}

template <Tensor X>
void activate_backward(const TensorRef& grad_y, const X& x, const Gradients& gradients,
                       Activation activation) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_activate_backward(grad_y, x, gradients, activation);
}

}  // namespace reference
}  // namespace quern
