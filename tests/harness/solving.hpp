// What the builders of problems share.
//
// The slack of each operation follows from the epsilon of the type it computes in and from the
// lengths of its sums. Rounding errors of random signs grow as the square root of their number, so
// these bounds are far below the worst case, and below what TF32 or one lost term would cause.
#pragma once

#include <cmath>
#include <sstream>
#include <string>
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

/// NaN and infinity count as zero: an element that they reach is not compared by distance.
inline double magnitude(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

inline Values magnitudes(const Values& values) { return mapped(values, magnitude); }

template <class... Parts>
std::string in_words(const Parts&... parts) {
  std::ostringstream words;
  (words << ... << parts);
  return words.str();
}

/// Rounds the arguments to their types, and has the reference answer in double, with no slack.
inline Problem solved(Problem problem) {
  std::vector<Operand> masks_and_integers;
  Inputs inputs;
  for (Input& input : problem.inputs) {
    input.values = rounded(std::move(input.values), input.type);
    if (is_floating(input.type)) {
      inputs.push_back(input.values.ref());
    } else {
      masks_and_integers.emplace_back(input.values, input.type, right, Filler::nan, Memory::host);
      inputs.emplace_back(masks_and_integers.back().ref());
    }
  }
  Outputs outputs;
  for (Output& output : problem.outputs) {
    output.before = rounded(std::move(output.before), output.type);
    output.exact = output.before;
    output.slack = filled(output.before.extents, 0);
    outputs.push_back(output.exact.mutable_ref());
  }
  problem.reference(inputs, outputs);
  return problem;
}

}  // namespace quern::test
