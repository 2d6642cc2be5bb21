// The operations' options. Pass them with designated initialisers: `{.dim = 0}`.
#pragma once

#include <cstdint>
#include <optional>

#include <quern/detail/basic_tensor_ref.hpp>

namespace quern {

/// Zeroes each element with probability `p`, and divides the others by `1 - p`. Which ones it
/// zeroes depends on `seed`, `offset` and the logical index alone, not on the back end or the
/// layout. A positive `p` needs one of the two, and the other then counts as 0.
struct Dropout {
  double p = 0;
  std::optional<std::uint64_t> seed = std::nullopt;
  /// One 32- or 64-bit integer beside the data. A kernel reads it when it runs, so that a replayed
  /// graph can draw anew.
  std::optional<TensorRef> offset = std::nullopt;
};

/// `bias` and `mask` are broadcast to `x`.
struct SoftmaxOptions {
  int dim = -1;      ///< The dimension that sums to one; negative counts from the last.
  double scale = 1;  ///< The factor of `x`.
  std::optional<TensorRef> bias = std::nullopt;  ///< Added to `scale * x`.
  std::optional<TensorRef> mask = std::nullopt;  ///< `bool`: true where an element is visible.
  Dropout dropout = {};                          ///< Of the result.
};

/// `weight` and `bias` are broadcast to `x`. `mean` and `rstd` have an element for each row.
struct NormOptions {
  std::optional<TensorRef> weight = std::nullopt;
  std::optional<TensorRef> bias = std::nullopt;
  double eps = 1e-5;                                    ///< Added to the variance.
  std::optional<TensorRef> residual = std::nullopt;     ///< Added to `x` first.
  std::optional<MutableTensorRef> sum = std::nullopt;   ///< Gets `x + residual`; may be `residual`.
  std::optional<MutableTensorRef> mean = std::nullopt;  ///< For `layer_norm` alone.
  std::optional<MutableTensorRef> rstd = std::nullopt;  ///< Gets `1 / sqrt(variance + eps)`.
};

enum class Activation : std::uint8_t {
  none,
  relu,       ///< `max(x, 0)`
  gelu,       ///< `x / 2 * (1 + erf(x / sqrt(2)))`
  gelu_tanh,  ///< `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3)))`
  silu,       ///< `x / (1 + exp(-x))`
  sigmoid,    ///< `1 / (1 + exp(-x))`
  tanh,
  softplus,    ///< `log(1 + exp(x))`
  elu,         ///< `exp(x) - 1` below zero, and otherwise `x`
  leaky_relu,  ///< `x / 100` below zero, and otherwise `x`
};

struct RopeOptions {
  double base = 10000;       ///< Pair `i` has the frequency `base^(-2i / dim)`. At least 1.
  bool interleaved = false;  ///< Pairs are neighbours, and not an element from each half.
  /// In place of `base`: floats or doubles, in radians for each position. If they are fewer than
  /// `dim / 2`, only twice as many leading elements turn.
  std::optional<TensorRef> frequencies = std::nullopt;
};

namespace detail {
enum class Reduction : std::uint8_t { sum, mean, max, argmax };
}

struct ReduceOptions {
  int dim = -1;  ///< The dimension that is reduced; negative counts from the last.
};

struct CrossEntropyOptions {
  Index ignore_index = -100;  ///< A row with this target has the loss 0, whatever it holds.
};

/// The precision of the products of `float` data. Other types ignore it.
enum class Precision : std::uint8_t {
  full,  ///< float's own
  tf32,  ///< the factors may be rounded to 11 bits, where that is faster
};

struct MatmulOptions {
  double alpha = 1;  ///< The factor of the product. Zero: the inputs are not read.
  double beta = 0;   ///< The factor of the output's old value. Zero: it is not read.
  std::optional<TensorRef> bias = std::nullopt;  ///< Broadcast to `c`, and added.
  Activation activation = Activation::none;      ///< Applied last.
  Precision precision = Precision::full;
  /// Gets the value before the activation. It has the extents of `c`.
  std::optional<MutableTensorRef> preactivation = std::nullopt;
};

/// Which keys a query sees.
enum class Causal : std::uint8_t {
  none,          ///< all of them
  top_left,      ///< query `i` sees keys 0 to `i`
  bottom_right,  ///< the last query sees all keys, and each query before it one fewer
};

/// How many keys a query sees on each side of its own position. Unset: all of them. Positions align
/// as `Causal::bottom_right` does, unless the call is `Causal::top_left`.
struct Window {
  std::optional<Index> left = std::nullopt;
  std::optional<Index> right = std::nullopt;
};

/// Scores are scaled, capped, given the bias, and then masked. `bias` and `mask` are broadcast to
/// `[batch, heads, queries, keys]`, or for packed sequences to `[heads, key tokens]`.
struct AttentionOptions {
  std::optional<double> scale = std::nullopt;  ///< The scores' factor. Unset: `1 / sqrt(dim)`.
  Causal causal = Causal::none;
  Window window = {};
  double softcap = 0;  ///< Unless zero, a score `s` becomes `softcap * tanh(s / softcap)`.
  std::optional<TensorRef> bias = std::nullopt;
  std::optional<TensorRef> mask = std::nullopt;        ///< `bool`: true where a key is visible.
  std::optional<TensorRef> kv_lengths = std::nullopt;  ///< How many keys each sequence has.
  Dropout dropout = {};                                ///< Of the weights.
  std::optional<MutableTensorRef> lse = std::nullopt;  ///< Gets each query's log-sum-exp.
  Precision precision = Precision::full;
};

struct MergeOptions {
  std::optional<MutableTensorRef> lse = std::nullopt;  ///< Gets the log-sum-exp over all parts.
};

}  // namespace quern
