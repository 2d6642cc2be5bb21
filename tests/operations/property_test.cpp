// Any call gives the reference's answer, and touches nothing else. QUERN_CASES says how many to
// draw, and QUERN_SEED the seed of the first.
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "core/runtime/schedule.hpp"
#include "tests/harness/case.hpp"
#include "tests/harness/draws.hpp"
#include "tests/harness/last_words.hpp"

namespace quern::test {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

const Case& any_case() {
  std::vector<const Case*> lots;
  for (const Case& entry : all_cases()) lots.insert(lots.end(), entry.draws, &entry);
  return *any_of(lots);
}

Layout any_layout(bool is_input) {
  if (once_in(2)) return is_input && once_in(8) ? broadcast : any_of(all_layouts);
  return {.name = "drawn",
          .order = static_cast<Order>(once_in(2) ? 0 : random_integer(0, 3)),
          .padded = once_in(2),
          .extra_pitch = once_in(2) ? 0 : random_integer(1, 9),
          .shift = once_in(2) ? 0 : random_integer(1, 17),
          .step = once_in(5) ? any_of({-2, -1, 2, 5}) : 1,
          .descending = once_in(6)};
}

/// The fastest kernels need tensors that lie alike, which chance would rarely give.
Layouts any_layouts(const Problem& problem) {
  const Layout common = once_in(2) ? any_of({right, padded, left}) : any_layout(false);
  const Index odds = any_of({1, 4, 1000});
  Layouts layouts;
  for (std::size_t i = 0; i < problem.inputs.size() + problem.outputs.size(); ++i) {
    layouts.push_back(once_in(odds) ? any_layout(i < problem.inputs.size()) : common);
  }
  return layouts;
}

testing::AssertionResult holds_for(std::uint64_t seed) {
  restart_random_numbers(seed);
  try {
    const Case& operation = any_case();
    const Problem problem = operation.draw(operation.name, any_of(data_types));
    const std::string_view schedule = once_in(2) ? any_schedule : any_of(operation.schedules);
    const Trial trial(problem, any_layouts(problem));
    const detail::ForcedSchedule force(schedule);
    trial.run();
    return trial.verdict() << "\nwith the schedule '" << schedule << "' forced";
  } catch (const std::exception& error) {
    return testing::AssertionFailure() << error.what();
  }
}

std::string command_for(std::uint64_t seed) {
  // The emulator's order of lanes follows from all the earlier cases.
  const std::uint64_t first = is_emulated() ? setting("QUERN_SEED", 0) : seed;
  std::string command =
      "QUERN_SEED=" + std::to_string(first) + " QUERN_CASES=" + std::to_string(seed - first + 1);
  for (const std::string& argument : testing::internal::GetArgvs()) {
    if (!argument.starts_with("--gtest")) command += " " + argument;
  }
  return command + " --gtest_filter='AnyCall.*'";
}

TEST(AnyCall, AgreesWithTheReference) {
  const std::uint64_t first = setting("QUERN_SEED", 0);
  const std::uint64_t end = first + setting("QUERN_CASES", is_emulated() ? 200 : 2000);
  int failures = 0;
  for (std::uint64_t seed = first; seed < end && failures < 10; ++seed) {
    const std::string advice = "\nTo repeat it: " + command_for(seed) + "\n";
    const LastWords in_case_of_a_crash(advice);
    const testing::AssertionResult result = holds_for(seed);
    if (result) continue;
    ++failures;
    ADD_FAILURE() << result.message() << advice;
  }
}

}  // namespace
}  // namespace quern::test
