// Problems of the softmaxes and the norms. Their tensors are in the order of the options' fields.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "tests/harness/case.hpp"

namespace quern::test {

inline constexpr std::array<std::string_view, 4> row_operations = {"softmax", "log_softmax",
                                                                   "layer_norm", "rms_norm"};

inline bool is_softmax(std::string_view operation) { return operation.ends_with("softmax"); }
inline bool is_norm(std::string_view operation) { return operation.ends_with("norm"); }
inline bool is_row_operation(std::string_view operation) {
  return is_softmax(operation) || is_norm(operation);
}

/// `SoftmaxOptions`, with values for tensors. A `wide` tensor is float beside 16-bit data.
struct SoftmaxSetup {
  int dim = -1;
  double scale = 1;
  std::optional<Values> bias = std::nullopt;
  std::optional<Values> mask = std::nullopt;
  DropoutSetup dropout = {};
  bool wide_bias = false;
  bool wide_output = false;
};

/// Whether the norm gives a statistic, and if so whether that keeps the last dimension as 1.
enum class Statistic : std::uint8_t { none, flat, column };

/// The same for `NormOptions`.
struct NormSetup {
  std::optional<Values> weight = std::nullopt;
  std::optional<Values> bias = std::nullopt;
  double eps = 1e-5;
  std::optional<Values> residual = std::nullopt;
  bool sum = false;
  Statistic mean = Statistic::none;  ///< `rms_norm` ignores it
  Statistic rstd = Statistic::none;
  bool wide_weight = false;
  bool wide_bias = false;
};

/// `operation` is `softmax` or `log_softmax`.
Problem softmax_problem(std::string_view operation, ElementType type, const Values& x,
                        const SoftmaxSetup& setup = {});

inline Problem softmax_problem(ElementType type, const Values& x, const SoftmaxSetup& setup = {}) {
  return softmax_problem("softmax", type, x, setup);
}

/// `operation` is `layer_norm` or `rms_norm`.
Problem norm_problem(std::string_view operation, ElementType type, const Values& x,
                     const NormSetup& setup = {});

enum class Extras : std::uint8_t {
  none,
  common,   ///< all options that every kernel takes
  general,  ///< all options, in shapes that only the general kernels take
};

/// Any of `row_operations` along the last dimension, with random options.
Problem row_problem(std::string_view operation, ElementType type, const Values& x,
                    Extras extras = Extras::none);

/// For any operation on the rows pattern.
Layouts row_layouts(const Sample& sample);

/// The case of one of `row_operations`.
Case row_case(std::string_view name, decltype(Case::draw) draw);

}  // namespace quern::test
