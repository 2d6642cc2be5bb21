// Problems of matmul. Their tensors are a, b, the bias if any, c, and any preactivation.
#pragma once

#include <optional>

#include "tests/harness/problem.hpp"

namespace quern::test {

/// `MatmulOptions`, with values for tensors. A `wide` tensor is float beside 16-bit data.
struct MatmulSetup {
  double alpha = 1;
  double beta = 0;
  std::optional<Values> bias = std::nullopt;
  Activation activation = Activation::none;
  Precision precision = Precision::full;
  bool wide_bias = false;
  bool wide_output = false;
  bool preactivation = false;
};

Problem matmul_problem(ElementType type, const Values& a, const Values& b, const Values& c,
                       const MatmulSetup& setup = {});

inline Problem random_matmul(ElementType type, const Dims& a, const Dims& b, const Dims& c,
                             const MatmulSetup& setup = {}) {
  return matmul_problem(type, uniform(a), uniform(b), setup.beta == 0 ? poisoned(c) : uniform(c),
                        setup);
}

inline Problem random_product(ElementType type, Index m, Index n, Index k,
                              const MatmulSetup& setup = {}) {
  return random_matmul(type, {m, k}, {k, n}, {m, n}, setup);
}

/// `{m, n, k}` whose last 8 rows or columns would be a wave of their own on so many processors.
inline constexpr int tail_processors = 132;
inline constexpr Dims shape_with_tail_rows{33 * 128 + 8, 4 * 256, 2048};
inline constexpr Dims shape_with_tail_cols{4 * 128, 33 * 256 + 8, 2048};

}  // namespace quern::test
