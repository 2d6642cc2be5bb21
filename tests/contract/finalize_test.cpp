// This file starts and ends Kokkos itself.
#include <algorithm>
#include <optional>

#include <Kokkos_Core.hpp>
#include <gtest/gtest.h>

#include "tests/cases/rows.hpp"
#include "tests/harness/trial.hpp"

namespace quern::test {
namespace {

TEST(Finalize, FreesTheWorkspace) {
  if (Kokkos::is_initialized()) GTEST_SKIP() << "it needs --space=none";
  if (!kokkos_can_start()) GTEST_SKIP() << "this Kokkos needs a GPU";
  std::optional<SpaceUnderTest> space(std::in_place, "");
  EXPECT_TRUE(solves(softmax_problem(ElementType::float32, uniform({3, 50})), "split"));
  const Trace ending = trace_of([&] { space.reset(); });
  EXPECT_EQ(std::ranges::count(ending.deallocations, "quern::workspace"), 1);
}

}  // namespace
}  // namespace quern::test
