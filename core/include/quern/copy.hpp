#pragma once

#include <quern/detail/static_checks.hpp>

namespace quern {
namespace detail {

template <class Exec, class X, class Y>
constexpr void check_copy_types() {
  check_tensors<Exec, Y>();
  check_data<Exec, X>();
  if constexpr (are_views<X, Y>) {
    static_assert(rank_of<X> <= rank_of<Y>, "quern::copy: x has more dimensions than y");
  }
}

}  // namespace detail

/// Enqueues `y = x` on `exec`. `x` is broadcast to `y`, and rounded once if their types differ.
template <detail::Instance Exec, Tensor X, Tensor Y>
void copy(const Exec& exec, const X& x, const Y& y) {
  detail::check_copy_types<Exec, X, Y>();
  detail::copy(detail::executor_of(exec), x, y);
}

template <Tensor X, Tensor Y>
void copy(const X& x, const Y& y) {
  quern::copy(detail::default_instance(y), x, y);
}

namespace reference {

template <Tensor X, Tensor Y>
void copy(const X& x, const Y& y) {
  detail::check_copy_types<detail::ReferenceSpace, X, Y>();
  detail::reference_copy(x, y);
}

}  // namespace reference
}  // namespace quern
