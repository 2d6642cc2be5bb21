// The operations' options. Pass them with designated initialisers: `{.dim = 0}`.
#pragma once

#include <cstdint>
#include <optional>

#include <quern/detail/basic_tensor_ref.hpp>

namespace quern {

/// Zeroes each element with probability `p`, and divides the others by `1 - p`. Which ones it
/// zeroes depends on `seed`, `offset` and the logical index alone, not on the back end or the
/// layout.
struct Dropout {
  double p = 0;
  std::uint64_t seed = 0;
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

struct MatmulOptions {
  double alpha = 1;  ///< The factor of the product. Zero: the inputs are not read.
  double beta = 0;   ///< The factor of the output's old value. Zero: it is not read.
};

/// Which keys a query sees.
enum class Causal : std::uint8_t {
  none,          ///< all of them
  top_left,      ///< query `i` sees keys 0 to `i`
  bottom_right,  ///< the last query sees all keys, and each query before it one fewer
};

struct AttentionOptions {
  std::optional<double> scale = std::nullopt;  ///< The scores' factor. Unset: `1 / sqrt(dim)`.
  Causal causal = Causal::none;
};

}  // namespace quern
