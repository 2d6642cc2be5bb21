#pragma once

#include <quern/detail/static_checks.hpp>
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

}  // namespace reference
}  // namespace quern
