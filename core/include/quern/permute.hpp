#pragma once

#include <quern/detail/static_checks.hpp>

namespace quern {
namespace detail {

template <class Exec, class X, class Y>
constexpr void check_permute_types() {
  check_tensors<Exec, Y, X>();
  static_assert(same_rank<X, Y>(), "quern::permute: x and y must have one rank");
}

}  // namespace detail

/// Enqueues a copy of `x`, bit for bit, whose dimension `i` is dimension `order[i]` of `x`.
template <detail::Instance Exec, Tensor X, Tensor Y>
void permute(const Exec& exec, const X& x, const Y& y, const Dims& order) {
  detail::check_permute_types<Exec, X, Y>();
  detail::permute(detail::executor_of(exec), x, y, order);
}

template <Tensor X, Tensor Y>
void permute(const X& x, const Y& y, const Dims& order) {
  quern::permute(detail::default_instance(y), x, y, order);
}

namespace reference {

template <Tensor X, Tensor Y>
void permute(const X& x, const Y& y, const Dims& order) {
  detail::check_permute_types<detail::ReferenceSpace, X, Y>();
  detail::reference_permute(x, y, order);
}

}  // namespace reference
}  // namespace quern
