// What the softmaxes and the norms work on.
#pragma once

#include <array>
#include <string_view>

#include "core/base/layout.hpp"
#include "core/math/dropout.hpp"

namespace quern::detail {

/// The strides once more, where 32 bits will do: the rows' starts have at most two axes, no stride
/// is negative, and there are fewer than 2^30 rows of fewer than 2^30 elements.
template <int Tensors>
struct SmallStrides {
  struct Bytes {
    unsigned inner;
    unsigned outer;
    unsigned along;
  };

  bool are_valid = false;
  Divisor inner_rows = Divisor();
  Bytes bytes[Tensors] = {};
};

/// Tensors that are broadcast to one shape, as a set of rows. The input is the first of them and
/// the output the last.
template <int Tensors>
struct Rows {
  static constexpr int tensors = Tensors;
  static constexpr int x = 0;
  static constexpr int y = Tensors - 1;

  double elements() const { return static_cast<double>(along.extent * starts.count); }

  QUERN_INLINE bool has(int tensor) const { return data[tensor] != nullptr; }

  template <class Element>
  QUERN_INLINE Element* at(int tensor, Index offset) const {
    return static_cast<Element*>(data[tensor]) + offset;
  }

  ElementType type;                 ///< the input's
  ElementType types[Tensors] = {};  ///< each tensor's
  void* data[Tensors] = {};         ///< null for one that is absent
  Axis<Tensors> along = {};
  IndexMap<Tensors> starts = {};
  SmallStrides<Tensors> small = {};
};

struct SoftmaxProblem : Rows<5> {
  static constexpr int bias = 1;
  static constexpr int mask = 2;
  static constexpr int index = 3;  ///< holds no data: its offsets are the logical indices

  static constexpr bool may_widen = true;

  std::string_view operation() const { return logarithm ? "log_softmax" : "softmax"; }

  /// Whether it has options that only the kernels for any fit take.
  bool is_general() const {
    return has(bias) || has(mask) || dropout.is_on() || is_extreme_scale(scale);
  }

  /// The tensors that have an element for each of the input's, and those that are often broadcast.
  static constexpr std::array streams{x, y};
  static constexpr std::array<int, 0> parameters{};

  bool logarithm;
  double scale;
  DropoutDraw dropout;
};

struct NormProblem : Rows<8> {
  static constexpr int residual = 1;
  static constexpr int sum = 2;
  static constexpr int weight = 3;
  static constexpr int bias = 4;
  static constexpr int mean = 5;
  static constexpr int rstd = 6;

  static constexpr bool may_widen = false;

  std::string_view operation() const { return centred ? "layer_norm" : "rms_norm"; }

  static bool is_general() { return false; }

  static constexpr std::array streams{x, residual, sum, y};
  static constexpr std::array parameters{weight, bias};

  bool centred;
  double eps;
};

}  // namespace quern::detail
