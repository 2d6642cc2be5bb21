// What the backward calls take and give. Pass gradients with designated initialisers, as in
// `{.q = dq, .bias = dbias}`. Each has its input's extents, and is overwritten. One that is left
// out is not computed.
#pragma once

#include <concepts>
#include <optional>

#include <quern/detail/basic_tensor_ref.hpp>

namespace quern {

using Gradient = std::optional<MutableTensorRef>;

/// The gradients of a call's outputs: `grad_y` alone, or `{grad_y, grad_further}`.
struct Upstream {
  template <std::convertible_to<TensorRef> Result>
  Upstream(const Result& of_result) : result(of_result) {}
  Upstream(const TensorRef& of_result, const std::optional<TensorRef>& of_further)
      : result(of_result), further(of_further) {}

  TensorRef result;
  std::optional<TensorRef> further;  ///< Of a norm's `sum`, or of an `lse`.
};

/// For the operations with one input that has a gradient.
struct Gradients {
  Gradient x = std::nullopt;
};

struct GateGradients {
  Gradient x = std::nullopt;
  Gradient g = std::nullopt;
};

struct SoftmaxGradients {
  Gradient x = std::nullopt;
  Gradient bias = std::nullopt;
};

struct NormGradients {
  Gradient x = std::nullopt;  ///< It is the residual's too.
  Gradient weight = std::nullopt;
  Gradient bias = std::nullopt;
};

struct CrossEntropyGradients {
  Gradient logits = std::nullopt;
};

struct MatmulGradients {
  Gradient a = std::nullopt;
  Gradient b = std::nullopt;
  Gradient bias = std::nullopt;
  Gradient c = std::nullopt;  ///< Of the old value, which `beta` scaled.
};

struct MergeGradients {
  Gradient partial_outs = std::nullopt;
  Gradient partial_lses = std::nullopt;
};

struct AttentionGradients {
  Gradient q = std::nullopt;
  Gradient k = std::nullopt;
  Gradient v = std::nullopt;
  Gradient bias = std::nullopt;
};

/// The upstream gradients of `AttentionGradients`: the direction in which the second derivative is
/// taken. One that is left out is zero.
struct AttentionTangents {
  std::optional<TensorRef> q = std::nullopt;
  std::optional<TensorRef> k = std::nullopt;
  std::optional<TensorRef> v = std::nullopt;
  std::optional<TensorRef> bias = std::nullopt;
};

/// The gradients of all that `attention_backward` depends on.
struct AttentionSecondGradients {
  Gradient q = std::nullopt;
  Gradient k = std::nullopt;
  Gradient v = std::nullopt;
  Gradient bias = std::nullopt;
  Gradient grad_out = std::nullopt;
  Gradient grad_lse = std::nullopt;
};

}  // namespace quern
