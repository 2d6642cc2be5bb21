#pragma once

#include <quern/detail/static_checks.hpp>

namespace quern {
namespace detail {

template <class Exec, class X, class Y>
constexpr void check_transpose_types() {
  check_tensors<Exec, Y, X>();
  static_assert(rank_within<X>(2), "quern::transpose: x needs at least two dimensions");
  static_assert(same_rank<X, Y>(), "quern::transpose: x and y must have one rank");
}

}  // namespace detail

/// Enqueues `y(..., j, i) = x(..., i, j)` on `exec`, bit for bit.
template <detail::Instance Exec, Tensor X, Tensor Y>
void transpose(const Exec& exec, const X& x, const Y& y) {
  detail::check_transpose_types<Exec, X, Y>();
  detail::transpose(detail::executor_of(exec), x, y);
}

template <Tensor X, Tensor Y>
void transpose(const X& x, const Y& y) {
  quern::transpose(detail::default_instance(y), x, y);
}

namespace reference {

template <Tensor X, Tensor Y>
void transpose(const X& x, const Y& y) {
  detail::check_transpose_types<detail::ReferenceSpace, X, Y>();
  detail::reference_transpose(x, y);
}

}  // namespace reference
}  // namespace quern
