#pragma once

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class X, class Y>
constexpr void check_reduced_rank() {
  if constexpr (are_views<X, Y>) {
    static_assert(rank_of<Y> == rank_of<X> || rank_of<Y> + 1 == rank_of<X>,
                  "quern: a reduction's y has the rank of x, or one less");
  }
}

template <class Exec, class X, class Y>
constexpr void check_reduction_types() {
  check_widening_tensors<Exec, Y, X>();
  check_reduced_rank<X, Y>();
}

template <class Exec, class X, class Y>
constexpr void check_argmax_types() {
  check_writable<Y>();
  check_data<Exec, X>();
  check_integers<Exec, Y>();
  check_reduced_rank<X, Y>();
}

}  // namespace detail

/// Enqueues the sums of `x` along `options.dim` on `exec`. `y` lacks that dimension or has it as 1,
/// and may be float for a 16-bit `x`.
template <detail::Instance Exec, Tensor X, Tensor Y>
void sum(const Exec& exec, const X& x, const Y& y, const ReduceOptions& options = {}) {
  detail::check_reduction_types<Exec, X, Y>();
  detail::reduce(detail::executor_of(exec), detail::Reduction::sum, x, y, options);
}

template <Tensor X, Tensor Y>
void sum(const X& x, const Y& y, const ReduceOptions& options = {}) {
  quern::sum(detail::default_instance(y), x, y, options);
}

/// The same for the means.
template <detail::Instance Exec, Tensor X, Tensor Y>
void mean(const Exec& exec, const X& x, const Y& y, const ReduceOptions& options = {}) {
  detail::check_reduction_types<Exec, X, Y>();
  detail::reduce(detail::executor_of(exec), detail::Reduction::mean, x, y, options);
}

template <Tensor X, Tensor Y>
void mean(const X& x, const Y& y, const ReduceOptions& options = {}) {
  quern::mean(detail::default_instance(y), x, y, options);
}

/// The same for the largest elements, or NaN where there is one.
template <detail::Instance Exec, Tensor X, Tensor Y>
void max(const Exec& exec, const X& x, const Y& y, const ReduceOptions& options = {}) {
  detail::check_reduction_types<Exec, X, Y>();
  detail::reduce(detail::executor_of(exec), detail::Reduction::max, x, y, options);
}

template <Tensor X, Tensor Y>
void max(const X& x, const Y& y, const ReduceOptions& options = {}) {
  quern::max(detail::default_instance(y), x, y, options);
}

/// The same for the position of the first of those. `y` holds 32- or 64-bit integers.
template <detail::Instance Exec, Tensor X, Tensor Y>
void argmax(const Exec& exec, const X& x, const Y& y, const ReduceOptions& options = {}) {
  detail::check_argmax_types<Exec, X, Y>();
  detail::reduce(detail::executor_of(exec), detail::Reduction::argmax, x, y, options);
}

template <Tensor X, Tensor Y>
void argmax(const X& x, const Y& y, const ReduceOptions& options = {}) {
  quern::argmax(detail::default_instance(y), x, y, options);
}

/// Enqueues the gradient of `sum`.
template <detail::Instance Exec, Tensor X>
void sum_backward(const Exec& exec, const X& grad_y, const Gradients& gradients,
                  const ReduceOptions& options = {}) {
  detail::check_data<Exec, X>();
  detail::sum_backward(detail::executor_of(exec), grad_y, gradients, options);
}

template <Tensor X>
void sum_backward(const X& grad_y, const Gradients& gradients, const ReduceOptions& options = {}) {
  quern::sum_backward(detail::default_instance(grad_y), grad_y, gradients, options);
}

/// Enqueues the gradient of `mean`.
template <detail::Instance Exec, Tensor X>
void mean_backward(const Exec& exec, const X& grad_y, const Gradients& gradients,
                   const ReduceOptions& options = {}) {
  detail::check_data<Exec, X>();
  detail::mean_backward(detail::executor_of(exec), grad_y, gradients, options);
}

template <Tensor X>
void mean_backward(const X& grad_y, const Gradients& gradients, const ReduceOptions& options = {}) {
  quern::mean_backward(detail::default_instance(grad_y), grad_y, gradients, options);
}

/// Enqueues the gradient of `max`, whose result was `y`. Equal maxima share it evenly.
template <detail::Instance Exec, Tensor X>
void max_backward(const Exec& exec, const TensorRef& grad_y, const X& x, const TensorRef& y,
                  const Gradients& gradients, const ReduceOptions& options = {}) {
  detail::check_data<Exec, X>();
  detail::max_backward(detail::executor_of(exec), grad_y, x, y, gradients, options);
}

template <Tensor X>
void max_backward(const TensorRef& grad_y, const X& x, const TensorRef& y,
                  const Gradients& gradients, const ReduceOptions& options = {}) {
  quern::max_backward(detail::default_instance(x), grad_y, x, y, gradients, options);
}

namespace reference {

template <Tensor X, Tensor Y>
void sum(const X& x, const Y& y, const ReduceOptions& options = {}) {
  detail::check_reduction_types<detail::ReferenceSpace, X, Y>();
  detail::reference_reduce(detail::Reduction::sum, x, y, options);
}

template <Tensor X, Tensor Y>
void mean(const X& x, const Y& y, const ReduceOptions& options = {}) {
  detail::check_reduction_types<detail::ReferenceSpace, X, Y>();
  detail::reference_reduce(detail::Reduction::mean, x, y, options);
}

template <Tensor X, Tensor Y>
void max(const X& x, const Y& y, const ReduceOptions& options = {}) {
  detail::check_reduction_types<detail::ReferenceSpace, X, Y>();
  detail::reference_reduce(detail::Reduction::max, x, y, options);
}

template <Tensor X, Tensor Y>
void argmax(const X& x, const Y& y, const ReduceOptions& options = {}) {
  detail::check_argmax_types<detail::ReferenceSpace, X, Y>();
  detail::reference_reduce(detail::Reduction::argmax, x, y, options);
}

template <Tensor X>
void sum_backward(const X& grad_y, const Gradients& gradients, const ReduceOptions& options = {}) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_sum_backward(grad_y, gradients, options);
}

template <Tensor X>
void mean_backward(const X& grad_y, const Gradients& gradients, const ReduceOptions& options = {}) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_mean_backward(grad_y, gradients, options);
}

template <Tensor X>
void max_backward(const TensorRef& grad_y, const X& x, const TensorRef& y,
                  const Gradients& gradients, const ReduceOptions& options = {}) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_max_backward(grad_y, x, y, gradients, options);
}

}  // namespace reference
}  // namespace quern
