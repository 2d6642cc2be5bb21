// How much memory a call takes besides its tensors, and what happens when there is too little.
#include <algorithm>
#include <stdexcept>

#include <quern/workspace.hpp>

#include "core/runtime/schedule.hpp"
#include "tests/cases/attention.hpp"
#include "tests/cases/backward.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/harness/samples.hpp"
#include "tests/harness/trace.hpp"

namespace quern::test {
namespace {

constexpr ElementType type = ElementType::float32;

// NOLINTNEXTLINE(misc-no-recursion): once
Problem of_length(std::string_view operation, Index queries, Index keys) {
  if (operation.ends_with("backward"))
    return backward_problem(of_length(forward_of(operation), queries, keys));
  constexpr ElementType narrow = ElementType::bfloat16;
  const AttentionSetup setup{.lse = true};
  if (operation == "attention") return random_head(narrow, queries, keys, 8, setup);
  if (operation == "attention_paged") {
    return paged_problem(narrow, uniform({1, 1, queries, 8}), random_cache({double(keys)}, 16));
  }
  return varlen_problem(narrow, uniform({queries, 1, 8}), uniform({keys, 1, 8}),
                        uniform({keys, 1, 8}), {{0, double(queries)}, {0, double(keys)}}, setup);
}

TEST(MemoryOfAttention, GrowsNoFasterThanTheLength) {
  for (const Sample& sample : available_samples(ElementType::bfloat16)) {
    if (!sample.operation.starts_with("attention")) continue;
    const auto bytes_for = [&](Index queries, Index keys) {
      const Problem problem = of_length(sample.operation, queries, keys);
      const Trial trial(problem, {left});
      const detail::ForcedSchedule force(sample.schedule);
      release_workspace();
      return std::max<std::uint64_t>(trace_of([&] { trial.run(); }).allocated_bytes, 256 << 10);
    };
    const std::uint64_t of_many = bytes_for(120, 120);  // the longer one's scores would take 5.8 MB
    EXPECT_LE(bytes_for(1200, 1200), 10 * of_many) << sample;
    const std::uint64_t of_one = bytes_for(1, 2000);
    EXPECT_LE(bytes_for(1, 20'000), 10 * of_one) << sample;
  }
}

TEST(OutOfMemory, ThrowsWritesNothingAndLeavesTheLibraryUsable) {
  if (!has_schedule("repack")) GTEST_SKIP() << "this space copies no tensor";
  // Each row of `a` is the one before it, moved by one. A copy of that would take 16 TB.
  constexpr Index size = Index{1} << 21;
  const Operand diagonals(filled({2 * size}, 1), type);
  const Operand c(filled({size, 1}, 7), type);
  const TensorRef a = diagonals.ref().with_layout({size, size}, {1, 1});
  const TensorRef b = diagonals.ref().with_layout({size, 1}, {1, 1});
  {
    const detail::ForcedSchedule force("repack");
    const detail::ForcedWorkspaceLimit no_slabs(Index{1} << 60);
    EXPECT_THROW(detail::matmul(executor(), a, b, c.ref(), {}), std::runtime_error);
  }
  EXPECT_TRUE(c.unchanged());
  EXPECT_TRUE(solves(random_product(type, 19, 21, 600), "repack", {left}));
}

TEST(OutOfMemory, ForAttentionsCopiesDoesTheSame) {
  if (!has_schedule("repack")) GTEST_SKIP() << "this space copies no tensor";
  const Operand q(filled({1, 8}, 1), type);
  const Operand out(filled({1, 8}, 7), type);
  for (const int bits : {40, 59}) {  // for 32 TB, and for more bytes than 64 bits can count
    const TensorRef keys = q.ref().with_layout({Index{1} << bits, 8}, {0, 1});
    const detail::ForcedSchedule force("repack");
    EXPECT_THROW(detail::attention(executor(), q.ref(), keys, keys, out.ref(), {}),
                 std::runtime_error);
  }
  EXPECT_TRUE(out.unchanged());
  EXPECT_TRUE(solves(random_head(type, 19, 21, 8), "repack", {left}));
}

}  // namespace
}  // namespace quern::test
