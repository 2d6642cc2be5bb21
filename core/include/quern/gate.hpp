#pragma once

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class Exec, class X, class G, class Y>
constexpr void check_gate_types() {
  check_tensors<Exec, Y, X, G>();
  static_assert(same_rank<X, Y>(), "quern::gate: x and y must have one rank");
}

}  // namespace detail

/// Enqueues `y = x * activation(g)` on `exec`. `g` is broadcast to `x`, and `y` may be either.
template <detail::Instance Exec, Tensor X, Tensor G, Tensor Y>
void gate(const Exec& exec, const X& x, const G& g, const Y& y,
          Activation activation = Activation::silu) {
  detail::check_gate_types<Exec, X, G, Y>();
  detail::gate(detail::executor_of(exec), x, g, y, activation);
}

template <Tensor X, Tensor G, Tensor Y>
void gate(const X& x, const G& g, const Y& y, Activation activation = Activation::silu) {
  quern::gate(detail::default_instance(y), x, g, y, activation);
}

/// Enqueues the gradients of `gate`. That of `x` may be in place of `grad_y`.
template <detail::Instance Exec, Tensor X>
void gate_backward(const Exec& exec, const TensorRef& grad_y, const X& x, const TensorRef& g,
                   const GateGradients& gradients, Activation activation = Activation::silu) {
  detail::check_data<Exec, X>();
  detail::gate_backward(detail::executor_of(exec), grad_y, x, g, gradients, activation);
}

template <Tensor X>
void gate_backward(const TensorRef& grad_y, const X& x, const TensorRef& g,
                   const GateGradients& gradients, Activation activation = Activation::silu) {
  quern::gate_backward(detail::default_instance(x), grad_y, x, g, gradients, activation);
}

namespace reference {

template <Tensor X, Tensor G, Tensor Y>
void gate(const X& x, const G& g, const Y& y, Activation activation = Activation::silu) {
  detail::check_gate_types<detail::ReferenceSpace, X, G, Y>();
  detail::reference_gate(x, g, y, activation);
}

template <Tensor X>
void gate_backward(const TensorRef& grad_y, const X& x, const TensorRef& g,
                   const GateGradients& gradients, Activation activation = Activation::silu) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_gate_backward(grad_y, x, g, gradients, activation);
}

}  // namespace reference
}  // namespace quern
