#pragma once

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class Exec, class X, class Y>
constexpr void check_norm_types() {
  check_tensors<Exec, Y, X>();
  static_assert(rank_within<X>(1), "quern: a norm's x needs at least one dimension");
  static_assert(same_rank<X, Y>(), "quern: a norm's x and y must have one rank");
}

}  // namespace detail

/// Enqueues `y = (s - mean(s)) / sqrt(variance(s) + eps) * weight + bias` over the last dimension
/// of `s = x + residual`, on `exec`. `y` may be `x`.
template <detail::Instance Exec, Tensor X, Tensor Y>
void layer_norm(const Exec& exec, const X& x, const Y& y, const NormOptions& options = {}) {
  detail::check_norm_types<Exec, X, Y>();
  detail::layer_norm(detail::executor_of(exec), x, y, options);
}

template <Tensor X, Tensor Y>
void layer_norm(const X& x, const Y& y, const NormOptions& options = {}) {
  quern::layer_norm(detail::default_instance(y), x, y, options);
}

/// Enqueues `y = s / sqrt(mean(s * s) + eps) * weight + bias` over the last dimension of
/// `s = x + residual`, on `exec`. `y` may be `x`.
template <detail::Instance Exec, Tensor X, Tensor Y>
void rms_norm(const Exec& exec, const X& x, const Y& y, const NormOptions& options = {}) {
  detail::check_norm_types<Exec, X, Y>();
  detail::rms_norm(detail::executor_of(exec), x, y, options);
}

template <Tensor X, Tensor Y>
void rms_norm(const X& x, const Y& y, const NormOptions& options = {}) {
  quern::rms_norm(detail::default_instance(y), x, y, options);
}

/// Enqueues the gradients of `layer_norm`. It reads the `mean` and `rstd` that the forward call
/// left in the options. `upstream` is `grad_y` or `{grad_y, grad_sum}`, and the gradient of `x` may
/// be in place of either.
template <detail::Instance Exec, Tensor X>
void layer_norm_backward(const Exec& exec, const Upstream& upstream, const X& x,
                         const NormGradients& gradients, const NormOptions& options) {
  detail::check_data<Exec, X>();
  detail::layer_norm_backward(detail::executor_of(exec), upstream, x, gradients, options);
}

template <Tensor X>
void layer_norm_backward(const Upstream& upstream, const X& x, const NormGradients& gradients,
                         const NormOptions& options) {
  quern::layer_norm_backward(detail::default_instance(x), upstream, x, gradients, options);
}

/// The same for `rms_norm`, which has no `mean`.
template <detail::Instance Exec, Tensor X>
void rms_norm_backward(const Exec& exec, const Upstream& upstream, const X& x,
                       const NormGradients& gradients, const NormOptions& options) {
  detail::check_data<Exec, X>();
  detail::rms_norm_backward(detail::executor_of(exec), upstream, x, gradients, options);
}

template <Tensor X>
void rms_norm_backward(const Upstream& upstream, const X& x, const NormGradients& gradients,
                       const NormOptions& options) {
  quern::rms_norm_backward(detail::default_instance(x), upstream, x, gradients, options);
}

namespace reference {

template <Tensor X, Tensor Y>
void layer_norm(const X& x, const Y& y, const NormOptions& options = {}) {
  detail::check_norm_types<detail::ReferenceSpace, X, Y>();
  detail::reference_layer_norm(x, y, options);
}

template <Tensor X, Tensor Y>
void rms_norm(const X& x, const Y& y, const NormOptions& options = {}) {
  detail::check_norm_types<detail::ReferenceSpace, X, Y>();
  detail::reference_rms_norm(x, y, options);
}

template <Tensor X>
void layer_norm_backward(const Upstream& upstream, const X& x, const NormGradients& gradients,
                         const NormOptions& options) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_layer_norm_backward(upstream, x, gradients, options);
}

template <Tensor X>
void rms_norm_backward(const Upstream& upstream, const X& x, const NormGradients& gradients,
                       const NormOptions& options) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_rms_norm_backward(upstream, x, gradients, options);
}

}  // namespace reference
}  // namespace quern
