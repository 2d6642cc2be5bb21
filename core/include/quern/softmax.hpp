#pragma once

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class Exec, class X, class Y>
constexpr void check_softmax_types() {
  check_widening_tensors<Exec, Y, X>();
  static_assert(same_rank<X, Y>(), "quern::softmax: x and y must have one rank");
}

}  // namespace detail

/// Enqueues `y = exp(s) / sum(exp(s))` on `exec`, where `s = scale * x + bias` and the sum runs
/// along `options.dim` over what the mask leaves visible. `y` may be `x`, or float for a 16-bit
/// `x`.
template <detail::Instance Exec, Tensor X, Tensor Y>
void softmax(const Exec& exec, const X& x, const Y& y, const SoftmaxOptions& options = {}) {
  detail::check_softmax_types<Exec, X, Y>();
  detail::softmax(detail::executor_of(exec), x, y, options);
}

template <Tensor X, Tensor Y>
void softmax(const X& x, const Y& y, const SoftmaxOptions& options = {}) {
  quern::softmax(detail::default_instance(y), x, y, options);
}

/// The same for `y = s - log(sum(exp(s)))`. It takes no dropout.
template <detail::Instance Exec, Tensor X, Tensor Y>
void log_softmax(const Exec& exec, const X& x, const Y& y, const SoftmaxOptions& options = {}) {
  detail::check_softmax_types<Exec, X, Y>();
  detail::log_softmax(detail::executor_of(exec), x, y, options);
}

template <Tensor X, Tensor Y>
void log_softmax(const X& x, const Y& y, const SoftmaxOptions& options = {}) {
  quern::log_softmax(detail::default_instance(y), x, y, options);
}

/// Enqueues the gradients of `softmax`, which it works out again from `x`. That of `x` may be in
/// place of `grad_y`.
template <detail::Instance Exec, Tensor X>
void softmax_backward(const Exec& exec, const TensorRef& grad_y, const X& x,
                      const SoftmaxGradients& gradients, const SoftmaxOptions& options = {}) {
  detail::check_data<Exec, X>();
  detail::softmax_backward(detail::executor_of(exec), grad_y, x, gradients, options);
}

template <Tensor X>
void softmax_backward(const TensorRef& grad_y, const X& x, const SoftmaxGradients& gradients,
                      const SoftmaxOptions& options = {}) {
  quern::softmax_backward(detail::default_instance(x), grad_y, x, gradients, options);
}

/// The same for `log_softmax`.
template <detail::Instance Exec, Tensor X>
void log_softmax_backward(const Exec& exec, const TensorRef& grad_y, const X& x,
                          const SoftmaxGradients& gradients, const SoftmaxOptions& options = {}) {
  detail::check_data<Exec, X>();
  detail::log_softmax_backward(detail::executor_of(exec), grad_y, x, gradients, options);
}

template <Tensor X>
void log_softmax_backward(const TensorRef& grad_y, const X& x, const SoftmaxGradients& gradients,
                          const SoftmaxOptions& options = {}) {
  quern::log_softmax_backward(detail::default_instance(x), grad_y, x, gradients, options);
}

namespace reference {

template <Tensor X, Tensor Y>
void softmax(const X& x, const Y& y, const SoftmaxOptions& options = {}) {
  detail::check_softmax_types<detail::ReferenceSpace, X, Y>();
  detail::reference_softmax(x, y, options);
}

template <Tensor X, Tensor Y>
void log_softmax(const X& x, const Y& y, const SoftmaxOptions& options = {}) {
  detail::check_softmax_types<detail::ReferenceSpace, X, Y>();
  detail::reference_log_softmax(x, y, options);
}

template <Tensor X>
void softmax_backward(const TensorRef& grad_y, const X& x, const SoftmaxGradients& gradients,
                      const SoftmaxOptions& options = {}) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_softmax_backward(grad_y, x, gradients, options);
}

template <Tensor X>
void log_softmax_backward(const TensorRef& grad_y, const X& x, const SoftmaxGradients& gradients,
                          const SoftmaxOptions& options = {}) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_log_softmax_backward(grad_y, x, gradients, options);
}

}  // namespace reference
}  // namespace quern
