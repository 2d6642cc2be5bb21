// How much memory a call takes besides its tensors, and what happens when there is too little.
#include <algorithm>
#include <exception>
#include <memory>
#include <new>
#include <stdexcept>
#include <vector>

#include <quern/workspace.hpp>

#include "core/src/schedule.hpp"
#include "core/src/workspace.hpp"
#include "tests/harness/samples.hpp"
#include "tests/harness/trace.hpp"

namespace quern::test {
namespace {

TEST(MemoryOfAttention, GrowsNoFasterThanTheLength) {
  const auto bytes_for = [](Index length, std::string_view schedule) {
    const Problem problem = random_head(ElementType::bfloat16, length, length, 8);
    const Trial trial(problem, {left});
    const detail::ForcedSchedule force(schedule);
    release_workspace();
    return trace_of([&] { trial.run(); }).allocated_bytes;
  };
  // The longer one's scores would take 16 MB.
  for (const std::string_view schedule : attention_schedules) {
    const std::uint64_t at_first = bytes_for(200, schedule);
    EXPECT_LE(bytes_for(2000, schedule), 10 * std::max<std::uint64_t>(at_first, 256 << 10))
        << schedule;
  }
}

TEST(OutOfMemory, ThrowsWritesNothingAndLeavesTheLibraryUsable) {
  if (!has_schedule("repack")) GTEST_SKIP() << "this space copies no tensor";
  // Each row of `a` is the one before it, moved by one. A copy of that would take 16 TB.
  constexpr Index size = Index{1} << 21;
  constexpr ElementType type = ElementType::float32;
  const Operand diagonals(filled({2 * size}, 1), type);
  const Operand c(filled({size, 1}, 7), type);
  const TensorRef a = diagonals.ref().with_layout({size, size}, {1, 1});
  const TensorRef b = diagonals.ref().with_layout({size, 1}, {1, 1});
  {
    const detail::ForcedSchedule force("repack");
    EXPECT_THROW(detail::matmul(executor(), a, b, c.ref(), {}), std::exception);
  }
  EXPECT_TRUE(c.unchanged());
  EXPECT_TRUE(solves(random_product(type, 19, 21, 600), "repack", {left}));
}

TEST(OutOfMemory, ForPartialSumsDoesTheSame) {
  if (on_gpu()) GTEST_SKIP() << "it would copy these operands, as in the test above";
  // So long a sum is split into parts, each with an output of its own: 8 TB or more for all.
  constexpr Index depth = Index{1} << 51;
  constexpr Index side = 1 << 10;
  const Operand one(filled({1}, 1), ElementType::float32);
  const Operand c(filled({side, side}, 7), ElementType::float32);
  EXPECT_THROW(detail::matmul(executor(), one.ref().with_layout({side, depth}, {0, 0}),
                              one.ref().with_layout({depth, side}, {0, 0}), c.ref(), {}),
               std::runtime_error);
  EXPECT_TRUE(c.unchanged());
  EXPECT_TRUE(solves(random_product(ElementType::float32, 19, 21, 600), "split"));
}

TEST(OutOfMemory, IsNotCausedByGrowingMoreThanACallNeeds) {
  constexpr Index room = 3 << 20;
  std::vector<Index> granted;
  const auto take = [&](Index bytes) {
    return detail::Workspace("of this test", {}, bytes,
                             [&](Index size) {
                               if (size > room) throw std::bad_alloc();
                               granted.push_back(size);
                               return std::make_shared<int>();
                             })
        .data();
  };
  take(room - 2);
  const void* const block = take(room - 1);
  EXPECT_THROW(take(room + 1), std::bad_alloc);
  EXPECT_EQ(take(room - 1), block);
  EXPECT_EQ(granted, (std::vector<Index>{room - 2, room - 1}));
  release_workspace();
}

}  // namespace
}  // namespace quern::test
