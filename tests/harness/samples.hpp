// One problem for each operation and schedule, for the promises that all of them make.
#pragma once

#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "tests/harness/case.hpp"
#include "tests/harness/schedules.hpp"

namespace quern::test {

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
