// One problem for each operation and schedule, for the promises that all of them make.
#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "tests/harness/trial.hpp"

namespace quern::test {

struct Operation {
  std::string_view name;
  std::vector<std::string_view> arguments;  ///< the inputs' names, then the output's
  std::vector<std::string_view> schedules;

  friend std::ostream& operator<<(std::ostream& stream, const Operation& operation) {
    return stream << operation.name;
  }
};

const std::vector<Operation>& all_operations();

/// Random data of rank 3, over a few tiles with ragged edges.
Problem sample_problem(std::string_view operation, ElementType type);

struct Sample {
  std::string_view operation;
  std::string_view schedule;
  ElementType type;

  Problem problem() const { return sample_problem(operation, type); }

  /// Layouts in which the schedule holds the problem.
  Layouts layouts() const;

  std::string label() const;

  friend std::ostream& operator<<(std::ostream& stream, const Sample& sample) {
    return stream << sample.operation << '_' << sample.schedule << '_' << name_of(sample.type);
  }
};

/// Every schedule of every operation in every type.
std::vector<Sample> all_samples();

using SampleTest = testing::TestWithParam<Sample>;

}  // namespace quern::test

#define QUERN_TEST_SAMPLES(Suite)                                                  \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(quern::test::all_samples()), \
                           testing::PrintToStringParamName())
