#pragma once

#include <algorithm>

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class Exec, class A, class B, class C>
constexpr void check_matmul_types() {
  check_widening_tensors<Exec, C, A, B>();
  static_assert(rank_within<A>(1) && rank_within<B>(1),
                "quern::matmul: a and b need at least one dimension");
  if constexpr (are_views<A, B, C>) {
    constexpr int vectors = (rank_of<A> == 1 ? 1 : 0) + (rank_of<B> == 1 ? 1 : 0);
    static_assert(rank_of<C> == std::max({rank_of<A>, rank_of<B>, 2}) - vectors,
                  "quern::matmul: c must have the rank of the product of a and b");
  }
}

}  // namespace detail

/// Enqueues `c = activation(alpha * a b + beta * c + bias)` on `exec`. As in NumPy, dimensions
/// before the last two are batches and broadcast, and a rank-1 `a` is a row and a rank-1 `b` a
/// column that `c` omits. `c` may be float beside 16-bit `a` and `b`.
template <detail::Instance Exec, Tensor A, Tensor B, Tensor C>
void matmul(const Exec& exec, const A& a, const B& b, const C& c,
            const MatmulOptions& options = {}) {
  detail::check_matmul_types<Exec, A, B, C>();
  detail::matmul(detail::executor_of(exec), a, b, c, options);
}

template <Tensor A, Tensor B, Tensor C>
void matmul(const A& a, const B& b, const C& c, const MatmulOptions& options = {}) {
  quern::matmul(detail::default_instance(c), a, b, c, options);
}

/// Enqueues the gradients of `matmul`. With an activation it reads the `preactivation` that the
/// forward call left in the options.
template <detail::Instance Exec, Tensor X>
void matmul_backward(const Exec& exec, const TensorRef& grad_c, const X& a, const TensorRef& b,
                     const MatmulGradients& gradients, const MatmulOptions& options = {}) {
  detail::check_data<Exec, X>();
  detail::matmul_backward(detail::executor_of(exec), grad_c, a, b, gradients, options);
}

template <Tensor X>
void matmul_backward(const TensorRef& grad_c, const X& a, const TensorRef& b,
                     const MatmulGradients& gradients, const MatmulOptions& options = {}) {
  quern::matmul_backward(detail::default_instance(a), grad_c, a, b, gradients, options);
}

namespace reference {

template <Tensor A, Tensor B, Tensor C>
void matmul(const A& a, const B& b, const C& c, const MatmulOptions& options = {}) {
  detail::check_matmul_types<detail::ReferenceSpace, A, B, C>();
  detail::reference_matmul(a, b, c, options);
}

template <Tensor X>
void matmul_backward(const TensorRef& grad_c, const X& a, const TensorRef& b,
                     const MatmulGradients& gradients, const MatmulOptions& options = {}) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_matmul_backward(grad_c, a, b, gradients, options);
}

}  // namespace reference
}  // namespace quern
