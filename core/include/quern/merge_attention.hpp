#pragma once

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class Exec, class Outs, class Lses, class Out>
constexpr void check_merge_attention_types() {
  if constexpr (widens_to_float<Out, Outs>()) {
    check_tensors<Exec, Out>();
    check_data<Exec, Outs>();
  } else {
    check_tensors<Exec, Out, Outs>();
  }
  check_data<Exec, Lses>();
  static_assert(rank_within<Outs>(2),
                "quern::merge_attention: partial_outs must be [parts, ..., dim]");
  if constexpr (are_views<Outs, Lses>) {
    constexpr bool is_double = ViewAdapter<Outs>::type == ElementType::float64;
    static_assert(
        ViewAdapter<Lses>::type == (is_double ? ElementType::float64 : ElementType::float32),
        "quern::merge_attention: partial_lses must hold float, or double for double data");
    static_assert(rank_of<Lses> + 1 == rank_of<Outs>,
                  "quern::merge_attention: partial_lses must have one dimension fewer than "
                  "partial_outs");
  }
  if constexpr (are_views<Outs, Out>) {
    static_assert(rank_of<Out> + 1 == rank_of<Outs>,
                  "quern::merge_attention: out must have one dimension fewer than partial_outs");
  }
}

}  // namespace detail

/// Enqueues on `exec` the attention over all keys, from the outputs and log-sum-exps of attention
/// over separate sets of them, which are stacked along dimension 0. `partial_outs` may be `float`
/// beside a 16-bit `out`. A part whose log-sum-exp is `-inf` has no effect, whatever it holds.
template <detail::Instance Exec, Tensor Outs, Tensor Lses, Tensor Out>
void merge_attention(const Exec& exec, const Outs& partial_outs, const Lses& partial_lses,
                     const Out& out, const MergeOptions& options = {}) {
  detail::check_merge_attention_types<Exec, Outs, Lses, Out>();
  detail::merge_attention(detail::executor_of(exec), partial_outs, partial_lses, out, options);
}

template <Tensor Outs, Tensor Lses, Tensor Out>
void merge_attention(const Outs& partial_outs, const Lses& partial_lses, const Out& out,
                     const MergeOptions& options = {}) {
  quern::merge_attention(detail::default_instance(out), partial_outs, partial_lses, out, options);
}

/// Enqueues the gradients of `merge_attention`. `upstream` is `grad_out` or `{grad_out, grad_lse}`.
template <detail::Instance Exec, Tensor X>
void merge_attention_backward(const Exec& exec, const Upstream& upstream, const X& partial_outs,
                              const TensorRef& partial_lses, const MergeGradients& gradients) {
  detail::check_data<Exec, X>();
  detail::merge_attention_backward(detail::executor_of(exec), upstream, partial_outs, partial_lses,
                                   gradients);
}

template <Tensor X>
void merge_attention_backward(const Upstream& upstream, const X& partial_outs,
                              const TensorRef& partial_lses, const MergeGradients& gradients) {
  quern::merge_attention_backward(detail::default_instance(partial_outs), upstream, partial_outs,
                                  partial_lses, gradients);
}

namespace reference {

template <Tensor Outs, Tensor Lses, Tensor Out>
void merge_attention(const Outs& partial_outs, const Lses& partial_lses, const Out& out,
                     const MergeOptions& options = {}) {
  detail::check_merge_attention_types<detail::ReferenceSpace, Outs, Lses, Out>();
  detail::reference_merge_attention(partial_outs, partial_lses, out, options);
}

template <Tensor X>
void merge_attention_backward(const Upstream& upstream, const X& partial_outs,
                              const TensorRef& partial_lses, const MergeGradients& gradients) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_merge_attention_backward(upstream, partial_outs, partial_lses, gradients);
}

}  // namespace reference
}  // namespace quern
