// The operations' options. Pass them with designated initialisers: `{.dim = 0}`.
#pragma once

#include <cstdint>
#include <optional>

namespace quern {

struct SoftmaxOptions {
  int dim = -1;  ///< The dimension that sums to one; negative counts from the last.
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
