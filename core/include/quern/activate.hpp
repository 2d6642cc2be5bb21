#pragma once

#include <quern/detail/static_checks.hpp>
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

namespace reference {

template <Tensor X, Tensor Y>
void activate(const X& x, const Y& y, Activation activation) {
  detail::check_activate_types<detail::ReferenceSpace, X, Y>();
  detail::reference_activate(x, y, activation);
}

}  // namespace reference
}  // namespace quern
