// What a model says of its inputs and outputs, and how a run names them.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <quern/options.hpp>

namespace quern {

struct ModelOptions {
  /// In place of every floating type in the file: the inputs', the weights' and the outputs'.
  std::optional<ElementType> type = std::nullopt;
  Precision precision = Precision::full;
};

struct GradientOptions {
  std::vector<std::string> of;   ///< outputs
  std::vector<std::string> wrt;  ///< inputs
  std::string prefix = "grad_";
};

struct Extent {
  Index size = -1;        ///< -1 if it may change from run to run
  std::string name = {};  ///< Inputs' extents that share a name must be equal.
};

/// An input or an output, as the file declares it.
struct Port {
  std::string name;
  ElementType type = ElementType::float32;
  std::vector<Extent> extents = {};
  bool has_rank = true;          ///< If not, `extents` is empty and says nothing.
  bool decides_extents = false;  ///< A run reads this input's values, so they must be on the host.
};

template <class Ref>
struct NamedTensor {
  std::string_view name;
  Ref tensor;
};

using ModelInput = NamedTensor<TensorRef>;
using ModelOutput = NamedTensor<MutableTensorRef>;

/// The argument of a call: a list in braces, or a vector or an array. It owns nothing.
template <class Named>
struct NamedTensors : std::span<const Named> {
  NamedTensors(std::initializer_list<Named> list) : std::span<const Named>(list) {}

  template <std::convertible_to<std::span<const Named>> Range>
  NamedTensors(const Range& range) : std::span<const Named>(range) {}
};

using ModelInputs = NamedTensors<ModelInput>;
using ModelOutputs = NamedTensors<ModelOutput>;

}  // namespace quern
