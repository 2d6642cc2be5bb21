#include "tests/harness/case.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace quern::test {
namespace {

std::vector<Case>& entered() {
  static std::vector<Case> cases;
  return cases;
}

}  // namespace

const Case& case_of(std::string_view operation) {
  const auto found = std::ranges::find(entered(), operation, &Case::name);
  if (found == entered().end())
    throw std::logic_error(std::string(operation) + " has no test case");
  return *found;
}

Entry::Entry(const Case& entry) {
  entered().insert(std::ranges::upper_bound(entered(), entry.name, {}, &Case::name), entry);
}

const std::vector<Case>& all_cases() { return entered(); }

Problem Sample::problem(bool has_options) const {
  return case_of(operation).problem(*this, has_options);
}

Layouts Sample::layouts() const { return case_of(operation).layouts(*this); }

}  // namespace quern::test
