// Any call gives the reference's answer, and touches nothing else. QUERN_CASES says how many to
// draw, and QUERN_SEED the seed of the first.
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <string>

#include <gtest/gtest.h>

#include "core/runtime/schedule.hpp"
#include "tests/harness/last_words.hpp"
#include "tests/property/cases.hpp"

namespace quern::test {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

testing::AssertionResult holds_for(std::uint64_t seed) {
  restart_random_numbers(seed);
  try {
    const Case drawn = any_case();
    const Trial trial(drawn.problem, drawn.layouts);
    const detail::ForcedSchedule force(drawn.schedule);
    trial.run();
    return trial.verdict() << "\nwith the schedule '" << drawn.schedule << "' forced";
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
  const std::uint64_t end = first + setting("QUERN_CASES", is_emulated() ? 100 : 1000);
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
