// One problem for each operation and schedule, for the promises that all of them make.
#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "tests/cases/attention.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/cases/merge.hpp"
#include "tests/cases/rows.hpp"
#include "tests/harness/schedules.hpp"
#include "tests/harness/trial.hpp"

namespace quern::test {

struct Operation {
  std::string_view name;
  std::vector<std::string_view> schedules;

  friend std::ostream& operator<<(std::ostream& stream, const Operation& operation) {
    return stream << operation.name;
  }
};

const std::vector<Operation>& all_operations();

struct Sample {
  std::string_view operation;
  std::string_view schedule;
  ElementType type;

  /// Random data of rank 3 or 4, over a few tiles with ragged edges. If it `has_options`, those are
  /// all the tensors and outputs that the schedule can take besides.
  Problem problem(bool has_options = false) const;

  /// Layouts in which the schedule holds the problem.
  Layouts layouts() const;

  friend std::ostream& operator<<(std::ostream& stream, const Sample& sample) {
    stream << sample.operation << '_';
    if (sample.schedule != any_schedule) stream << sample.schedule << '_';
    return stream << name_of(sample.type);
  }
};

/// Every schedule of every operation in every type.
std::vector<Sample> all_samples();

/// Those of one type whose schedules the space under test has.
std::vector<Sample> available_samples(ElementType type);

inline Problem sample_problem(std::string_view operation, ElementType type) {
  return Sample{operation, any_schedule, type}.problem();
}

class SampleTest : public testing::TestWithParam<Sample> {
 protected:
  void SetUp() override {
    if (!has_schedule(GetParam().operation, GetParam().schedule))
      GTEST_SKIP() << "this space lacks the schedule";
  }
};

}  // namespace quern::test

#define QUERN_TEST_SAMPLES(Suite)                                                  \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(quern::test::all_samples()), \
                           testing::PrintToStringParamName())
