// Slow tests say why they are slow, so that a run on one more variant of the library can leave out
// those that would show nothing new. `quern_tests --skip=<tag>` does that.
#pragma once

#include <set>
#include <string_view>

#include <gtest/gtest.h>

namespace quern::test::tag {

/// Very many teams or tasks, to try how they are shared out.
inline constexpr std::string_view many_tasks = "many_tasks";
/// Very many steps of one team.
inline constexpr std::string_view many_steps = "many_steps";
/// Many shapes or layouts around the tiles' edges.
inline constexpr std::string_view sweep = "sweep";
/// A sweep in a variant that has the tiles of another.
inline constexpr std::string_view repeated_sweep = "repeated_sweep";

inline std::set<std::string_view>& skipped() {
  static std::set<std::string_view> tags;
  return tags;
}

}  // namespace quern::test::tag

/// The first statement of a slow test.
#define QUERN_SLOW(...)                                                                    \
  if (const std::string_view why = __VA_ARGS__; quern::test::tag::skipped().contains(why)) \
  GTEST_SKIP() << why
