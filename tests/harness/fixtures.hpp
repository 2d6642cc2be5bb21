// Suites that run for every element type, or for every type on each of some schedules.
#pragma once

#include <initializer_list>
#include <ostream>
#include <span>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "tests/harness/schedules.hpp"
#include "tests/harness/tags.hpp"
#include "tests/harness/trial.hpp"

namespace quern::test {

struct Variant {
  ElementType type;
  std::string_view schedule;

  friend std::ostream& operator<<(std::ostream& stream, const Variant& variant) {
    stream << name_of(variant.type);
    return variant.schedule == any_schedule ? stream : stream << '_' << variant.schedule;
  }
};

inline std::vector<Variant> variants(std::span<const std::string_view> schedules) {
  std::vector<Variant> result;
  for (const std::string_view schedule : schedules) {
    for (const ElementType type : data_types) {
      if (holds_type(schedule, type)) result.push_back({type, schedule});
    }
  }
  return result;
}

inline std::vector<Variant> variants(std::initializer_list<std::string_view> schedules) {
  return variants(std::span(schedules.begin(), schedules.end()));
}

class VariantTest : public testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    if (!has_schedule(schedule())) GTEST_SKIP() << "this space lacks the schedule";
  }

  static ElementType type() { return GetParam().type; }
  static std::string_view schedule() { return GetParam().schedule; }

  /// Elements in a pack.
  static Index pack() { return pack_bytes / size_of(type()); }

  /// The tag of a sweep in this variant. float16 has the tiles of bfloat16.
  static std::string_view sweep() {
    const bool repeats =
        type() == ElementType::float16 || schedule() == "repack" || schedule() == "split";
    return repeats ? tag::repeated_sweep : tag::sweep;
  }
};

}  // namespace quern::test

/// Runs `Suite`, a `VariantTest`, in every type on each of the schedules that follow.
#define QUERN_TEST_VARIANTS(Suite, ...)                                                      \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(quern::test::variants({__VA_ARGS__})), \
                           testing::PrintToStringParamName())

/// The same for a table of schedules.
#define QUERN_TEST_VARIANTS_OF(Suite, schedules)                                         \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(quern::test::variants(schedules)), \
                           testing::PrintToStringParamName())
