#pragma once

#include <quern/detail/static_checks.hpp>

namespace quern {
namespace detail {

template <class Exec, class X, class Y>
constexpr void check_axpby_types() {
  check_tensors<Exec, Y, X>();
  if constexpr (are_views<X, Y>) {
    static_assert(rank_of<X> <= rank_of<Y>, "quern::axpby: x has more dimensions than y");
  }
}

}  // namespace detail

/// Enqueues `y = alpha * x + beta * y` on `exec`. `x` is broadcast to `y`, and may be `y`. A
/// tensor whose factor is zero is not read.
template <detail::Instance Exec, Tensor X, Tensor Y>
void axpby(const Exec& exec, double alpha, const X& x, double beta, const Y& y) {
  detail::check_axpby_types<Exec, X, Y>();
  detail::axpby(detail::executor_of(exec), alpha, x, beta, y);
}

template <Tensor X, Tensor Y>
void axpby(double alpha, const X& x, double beta, const Y& y) {
  quern::axpby(detail::default_instance(y), alpha, x, beta, y);
}

namespace reference {

template <Tensor X, Tensor Y>
void axpby(double alpha, const X& x, double beta, const Y& y) {
  detail::check_axpby_types<detail::ReferenceSpace, X, Y>();
  detail::reference_axpby(alpha, x, beta, y);
}

}  // namespace reference
}  // namespace quern
