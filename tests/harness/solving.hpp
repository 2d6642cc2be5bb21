// What the builders of problems share.
//
// The slack of each operation follows from the epsilon of the type it computes in and from the
// lengths of its sums. Rounding errors of random signs grow as the square root of their number, so
// these bounds are far below the worst case, and below what TF32 or one lost term would cause.
#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/harness/operand.hpp"
#include "tests/harness/problem.hpp"

namespace quern::test {

inline ElementType arithmetic_type(ElementType data) {
  return data == ElementType::float64 ? data : ElementType::float32;
}

inline Limits arithmetic_of(ElementType data) { return limits_of(arithmetic_type(data)); }

/// The error of a sum of `length` products, relative to the sum of their magnitudes.
inline double sum_error(ElementType type, Index length) {
  return arithmetic_of(type).epsilon * (3 + std::sqrt(static_cast<double>(length)) / 2);
}

/// What `precision` adds to that: each of two factors may lose all but 11 bits.
inline double factor_error(ElementType type, Precision precision) {
  return type == ElementType::float32 && precision == Precision::tf32 ? 2 * 0x1p-10 : 0;
}

/// NaN and infinity count as zero: an element that they reach is not compared by distance.
inline double magnitude(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

inline Values magnitudes(const Values& values) { return mapped(values, magnitude); }

/// The Euclidean norms along `dim`, which keeps an extent of 1.
inline Values norms(const Values& values, int dim) {
  return folded(values, dim,
                [](double norm, double value) { return std::hypot(norm, magnitude(value)); });
}

template <class... Parts>
std::string in_words(const Parts&... parts) {
  std::ostringstream words;
  (words << ... << parts);
  return words.str();
}

/// A position among a call's inputs or outputs, or none for an absent option.
using Slot = std::optional<std::size_t>;

inline Slot add_input(Problem& problem, std::string_view name, ElementType type,
                      const std::optional<Values>& values) {
  if (values) problem.inputs.push_back({name, type, *values});
  return position_of(name, problem.inputs);
}

inline Slot add_output(Problem& problem, std::string_view name, ElementType type,
                       const std::optional<Dims>& extents) {
  if (extents) problem.outputs.push_back({name, type, poisoned(*extents)});
  return position_of(name, problem.outputs);
}

/// An input's values, broadcast to the extents of the first. An absent one is all `neutral`.
inline Values input_or(const Problem& problem, std::string_view name, double neutral) {
  const Dims& extents = problem.inputs[0].values.extents;
  const Slot slot = position_of(name, problem.inputs);
  return slot ? expanded(problem.inputs[*slot].values, extents) : filled(extents, neutral);
}

template <class Ref>
std::optional<Ref> pick(const std::vector<Ref>& refs, Slot slot) {
  return slot ? std::optional<Ref>(refs[*slot]) : std::nullopt;
}

/// A `wide` tensor is float beside 16-bit data.
inline ElementType type_of(ElementType data, bool wide) {
  return wide ? arithmetic_type(data) : data;
}

/// The reference's outputs in double, for the problem's inputs and from what the outputs hold
/// before.
inline std::vector<Values> reference_outputs(const Problem& problem) {
  std::vector<Operand> masks_and_integers;
  Inputs inputs;
  for (const Input& input : problem.inputs) {
    if (is_floating(input.type)) {
      inputs.push_back(input.values.ref());
    } else {
      masks_and_integers.emplace_back(input.values, input.type, right, Filler::nan, Memory::host);
      inputs.emplace_back(masks_and_integers.back().ref());
    }
  }
  std::vector<Values> results;
  results.reserve(problem.outputs.size());
  Outputs outputs;
  for (const Output& output : problem.outputs) {
    outputs.push_back(results.emplace_back(output.before).mutable_ref());
  }
  if (const Output& first = problem.output(); !is_floating(first.type)) {
    const Operand integers(first.before, first.type, right, Filler::guard, Memory::host);
    problem.reference(inputs, {integers.ref()});
    return {integers.values()};
  }
  problem.reference(inputs, outputs);
  return results;
}

/// Rounds the arguments to their types, and has the reference answer in double, with no slack.
inline Problem solved(Problem problem) {
  for (Input& input : problem.inputs) input.values = rounded(std::move(input.values), input.type);
  for (Output& output : problem.outputs) {
    output.before = rounded(std::move(output.before), output.type);
    output.slack = filled(output.before.extents, 0);
  }
  std::vector<Values> exact = reference_outputs(problem);
  for (std::size_t i = 0; i < exact.size(); ++i) problem.outputs[i].exact = std::move(exact[i]);
  return problem;
}

}  // namespace quern::test
