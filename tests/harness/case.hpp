// The test case of an operation. Its file in tests/cases/ enters one, and that gives the operation
// the tests of the contract, of the reference, and on random calls.
#pragma once

#include <ostream>
#include <string_view>
#include <vector>

#include "tests/harness/trial.hpp"

namespace quern::test {

/// An operation on one of its schedules, in one type.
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

inline Layouts all_padded(const Sample& /*sample*/) { return {padded}; }

struct Case {
  std::string_view name;
  std::vector<std::string_view> schedules;
  Problem (*problem)(const Sample& sample, bool has_options);
  Layouts (*layouts)(const Sample& sample) = all_padded;

  /// Any call at all, from the functions of draws.hpp.
  Problem (*draw)(std::string_view operation, ElementType type);
  int draws = 1;  ///< for each of a simple operation's

  friend std::ostream& operator<<(std::ostream& stream, const Case& entry) {
    return stream << entry.name;
  }
};

/// One at namespace scope enters a case.
struct Entry {
  explicit Entry(const Case& entry);
};

const Case& case_of(std::string_view operation);

/// By name.
const std::vector<Case>& all_cases();

template <class Names>
std::vector<std::string_view> list_of(const Names& names) {
  return {names.begin(), names.end()};
}

}  // namespace quern::test
