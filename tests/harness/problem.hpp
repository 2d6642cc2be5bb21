// A call with its arguments' values and its right answer, apart from any layout or schedule.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <quern/detail/entry_points.hpp>

#include "tests/harness/values.hpp"

namespace quern::test {

using Inputs = std::vector<TensorRef>;
using Outputs = std::vector<MutableTensorRef>;

struct Input {
  std::string_view name;
  ElementType type;
  Values values;  ///< rounded to `type`
};

struct Output {
  std::string_view name;
  ElementType type;
  Values before;  ///< NaN, unless the call reads it

  Values exact = {};  ///< what the reference gives in double
  Values slack = {};  ///< the error allowed to each element before it is rounded to `type`
  std::string_view same_as = {};  ///< the input that is the very same tensor, if any
};

/// A call's options, without their tensors.
using Scalars = std::variant<Activation, SoftmaxOptions, NormOptions, RopeOptions, ReduceOptions,
                             CrossEntropyOptions, MatmulOptions, AttentionOptions>;

struct Problem {
  /// The one that is not an option.
  Output& output() { return outputs.front(); }
  const Output& output() const { return outputs.front(); }

  std::string operation;
  std::string options;  ///< in words, for failure messages
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::function<void(const detail::Executor&, const Inputs&, const Outputs&)> call;
  std::function<void(const Inputs&, const Outputs&)> reference;
  bool exceeds_shallow = false;     ///< it is a product that is too deep for that schedule
  bool exceeds_warpgroups = false;  ///< Hopper's own schedules may leave it to the others
  bool reads_operands = true;       ///< otherwise there is nothing to repack
  Scalars scalars = {};             ///< for its backward call
};

/// `Dropout`, with a value for its offset.
struct DropoutSetup {
  double p = 0;
  std::uint64_t seed = 0;
  std::optional<double> offset = std::nullopt;
  ElementType offset_type = ElementType::int64;
};

/// Where the argument called `name` is among a problem's inputs or outputs.
template <class Argument>
std::optional<std::size_t> position_of(std::string_view name, const std::vector<Argument>& among) {
  for (std::size_t i = 0; i < among.size(); ++i) {
    if (among[i].name == name) return i;
  }
  return std::nullopt;
}

/// An output that must be written without being read.
inline Values poisoned(const Dims& extents) { return filled(extents, not_a_number); }

/// Makes an output the very same tensor as an input.
Problem in_place(Problem problem, std::string_view output = "y", std::string_view input = "x");

/// Replaces the reference's answer by one that is known to within `precision`.
Problem with_answer(Problem problem, const std::vector<double>& answer, double precision = 0);

}  // namespace quern::test
