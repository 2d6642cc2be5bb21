#pragma once

#include <quern/detail/static_checks.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern {
namespace detail {

template <class Exec, class Logits, class Targets, class Losses>
constexpr void check_cross_entropy_types() {
  check_tensors<Exec, Losses>();
  check_data<Exec, Logits>();
  check_integers<Exec, Targets>();
  if constexpr (are_views<Logits, Targets>) {
    static_assert(rank_of<Targets> + 1 == rank_of<Logits>,
                  "quern::cross_entropy: targets must have one dimension fewer than logits");
  }
}

}  // namespace detail

/// Enqueues `losses = -log_softmax(logits)[targets]` on `exec`, with the classes along the last
/// dimension. `losses` is float, or double for double logits. A target that is out of range throws
/// on the host, and gives NaN on a GPU.
template <detail::Instance Exec, Tensor Logits, Tensor Targets, Tensor Losses>
void cross_entropy(const Exec& exec, const Logits& logits, const Targets& targets,
                   const Losses& losses, const CrossEntropyOptions& options = {}) {
  detail::check_cross_entropy_types<Exec, Logits, Targets, Losses>();
  detail::cross_entropy(detail::executor_of(exec), logits, targets, losses, options);
}

template <Tensor Logits, Tensor Targets, Tensor Losses>
void cross_entropy(const Logits& logits, const Targets& targets, const Losses& losses,
                   const CrossEntropyOptions& options = {}) {
  quern::cross_entropy(detail::default_instance(losses), logits, targets, losses, options);
}

/// Enqueues the gradient of `cross_entropy`. It may be in place of `logits`.
template <detail::Instance Exec, Tensor X>
void cross_entropy_backward(const Exec& exec, const TensorRef& grad_losses, const X& logits,
                            const TensorRef& targets, const CrossEntropyGradients& gradients,
                            const CrossEntropyOptions& options = {}) {
  detail::check_data<Exec, X>();
  detail::cross_entropy_backward(detail::executor_of(exec), grad_losses, logits, targets, gradients,
                                 options);
}

template <Tensor X>
void cross_entropy_backward(const TensorRef& grad_losses, const X& logits, const TensorRef& targets,
                            const CrossEntropyGradients& gradients,
                            const CrossEntropyOptions& options = {}) {
  quern::cross_entropy_backward(detail::default_instance(logits), grad_losses, logits, targets,
                                gradients, options);
}

namespace reference {

template <Tensor Logits, Tensor Targets, Tensor Losses>
void cross_entropy(const Logits& logits, const Targets& targets, const Losses& losses,
                   const CrossEntropyOptions& options = {}) {
  detail::check_cross_entropy_types<detail::ReferenceSpace, Logits, Targets, Losses>();
  detail::reference_cross_entropy(logits, targets, losses, options);
}

template <Tensor X>
void cross_entropy_backward(const TensorRef& grad_losses, const X& logits, const TensorRef& targets,
                            const CrossEntropyGradients& gradients,
                            const CrossEntropyOptions& options = {}) {
  detail::check_data<detail::ReferenceSpace, X>();
  detail::reference_cross_entropy_backward(grad_losses, logits, targets, gradients, options);
}

}  // namespace reference
}  // namespace quern
