#pragma once

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class Exec, class X, class Positions, class Y>
constexpr void check_rope_types() {
  check_tensors<Exec, Y, X>();
  check_integers<Exec, Positions>();
  static_assert(rank_within<X>(1) && same_rank<X, Y>(),
                "quern::rope: x and y must have one rank, of at least 1");
}

}  // namespace detail

/// Enqueues the rotary position embedding of `x` on `exec`: pair `i` of the last dimension turns by
/// `position * frequency(i)`. `positions` broadcast to the other dimensions. `y` may be `x`.
template <detail::Instance Exec, Tensor X, Tensor Positions, Tensor Y>
void rope(const Exec& exec, const X& x, const Positions& positions, const Y& y,
          const RopeOptions& options = {}) {
  detail::check_rope_types<Exec, X, Positions, Y>();
  detail::rope(detail::executor_of(exec), x, positions, y, options);
}

template <Tensor X, Tensor Positions, Tensor Y>
void rope(const X& x, const Positions& positions, const Y& y, const RopeOptions& options = {}) {
  quern::rope(detail::default_instance(y), x, positions, y, options);
}

/// Enqueues the gradient of `rope`: `grad_y` turned back, perhaps in place.
template <detail::Instance Exec, Tensor X>
void rope_backward(const Exec& exec, const X& grad_y, const TensorRef& positions,
                   const Gradients& gradients, const RopeOptions& options = {}) {
  detail::check_data<Exec, X>();
  detail::rope_backward(detail::executor_of(exec), grad_y, positions, gradients, options);
}

template <Tensor X>
void rope_backward(const X& grad_y, const TensorRef& positions, const Gradients& gradients,
                   const RopeOptions& options = {}) {
  quern::rope_backward(detail::default_instance(grad_y), grad_y, positions, gradients, options);
}

namespace reference {

template <Tensor X, Tensor Positions, Tensor Y>
void rope(const X& x, const Positions& positions, const Y& y, const RopeOptions& options = {}) {
  detail::check_rope_types<detail::ReferenceSpace, X, Positions, Y>();
  detail::reference_rope(x, positions, y, options);
}

template <Tensor X>
void rope_backward(const X& grad_y, const TensorRef& positions, const Gradients& gradients,
                   const RopeOptions& options = {}) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_rope_backward(grad_y, positions, gradients, options);
}

}  // namespace reference
}  // namespace quern
