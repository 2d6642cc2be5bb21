#include <cstdlib>
#include <exception>
#include <iostream>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "tests/harness/schedules.hpp"
#include "tests/harness/space.hpp"
#include "tests/harness/tags.hpp"
#include "tests/harness/values.hpp"

namespace quern::test {
namespace {

constexpr std::string_view usage =
    "usage: quern_tests [--space=NAME] [--huge] [--lesser-simd=TARGET] [--skip=TAG]...\n"
    "                   [GoogleTest's flags]\n"
    "  --space  cuda, hip, openmp, serial, ...: by default the library's best.\n"
    "           none leaves Kokkos uninitialised, for the suites that need no space.\n"
    "  --huge   also runs the suite Huge, which needs 20 GB of the space's memory.\n"
    "  --lesser-simd  takes that SIMD target, and skips all unless there is also a better one.\n"
    "  --skip   leaves out the slow tests with a tag of harness/tags.hpp.\n";

struct Flags {
  std::string_view space;
  std::string_view lesser_simd;
  bool huge = false;
};

Flags parse(std::span<char*> arguments) {
  constexpr std::string_view space_flag = "--space=";
  constexpr std::string_view simd_flag = "--lesser-simd=";
  constexpr std::string_view skip_flag = "--skip=";
  Flags flags;
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(space_flag)) {
      flags.space = argument.substr(space_flag.size());
    } else if (argument.starts_with(simd_flag)) {
      flags.lesser_simd = argument.substr(simd_flag.size());
    } else if (argument.starts_with(skip_flag)) {
      tag::skipped().insert(argument.substr(skip_flag.size()));
    } else if (argument == "--huge") {
      flags.huge = true;
    } else if (argument != "--help") {
      throw std::invalid_argument("unknown argument " + std::string(argument));
    }
  }
  return flags;
}

void exclude(const std::string& pattern) {
  const std::string filter = GTEST_FLAG_GET(filter);
  const bool has_exclusions = filter.find('-') != std::string::npos;
  GTEST_FLAG_SET(filter, filter + (has_exclusions ? ":" : "-") + pattern);
}

class RandomRestarter : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { restart_random_numbers(); }
};

int run(const Flags& flags) {
  if (!flags.huge) exclude("Huge.*");
  if (GTEST_FLAG_GET(list_tests)) return RUN_ALL_TESTS();

  if (!flags.lesser_simd.empty() && !use_lesser_simd_target(flags.lesser_simd)) {
    std::cout << "Skipped: this processor lacks that target, or the other tests take it.\n";
    return QUERN_SKIP_RETURN_CODE;
  }

  std::optional<SpaceUnderTest> space;
  if (flags.space != "none") {
    if (!kokkos_can_start()) {
      std::cout << "Skipped: this Kokkos needs a GPU to start, and there is none.\n";
      return QUERN_SKIP_RETURN_CODE;
    }
    space.emplace(flags.space);
    if (on_gpu()) exclude("Simd*");
  }
  testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  tests.listeners().Append(new RandomRestarter);
  const int status = RUN_ALL_TESTS();
  if (tests.test_to_run_count() == 0) throw std::invalid_argument("no test was selected");
  return status;
}

}  // namespace
}  // namespace quern::test

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the sanitizers' names
extern "C" const char* __asan_default_options() {
  // A long quarantine would have the system clear new pages for most allocations.
  return "abort_on_error=1:allocator_may_return_null=1:quarantine_size_mb=16:malloc_context_size=8";
}
extern "C" const char* __ubsan_default_options() { return "abort_on_error=1:print_stacktrace=1"; }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

int main(int argc, char** argv) {
  try {
    testing::InitGoogleTest(&argc, argv);
    return quern::test::run(quern::test::parse({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    std::cerr << "quern_tests: " << error.what() << '\n' << quern::test::usage;
    return EXIT_FAILURE;
  }
}
