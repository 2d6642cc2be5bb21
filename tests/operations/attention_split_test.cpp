// Blocks of queries that are too few for the device share out their keys.
#include <algorithm>

#include "core/runtime/schedule.hpp"
#include "tests/cases/attention.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

using SplitBlocks = VariantTest;
QUERN_TEST_VARIANTS_OF(SplitBlocks, split_block_schedules);

TEST_P(SplitBlocks, TakeKeysAroundTheEdgesOfTheParts) {
  for (const Index keys : {1, 128, 129, 256, 257, 700}) {
    ASSERT_TRUE(solves(random_head(type(), 19, keys, 24, {.lse = true}), schedule()));
  }
}

TEST_P(SplitBlocks, KeepEveryOptionInItsPlace) {
  const AttentionSetup common{.causal = Causal::bottom_right,
                              .window = {.left = 270},
                              .kv_lengths = Values{{3}, {400, 0, 157}},
                              .lse = true};
  const Dims keys{3, 1, 400, 8};
  for (const AttentionSetup& setup : {common, with_general_options(common, {2, 70, 400})}) {
    const Problem problem = random_attention(type(), {3, 2, 70, 8}, keys, keys, setup);
    ASSERT_TRUE(solves(problem, schedule(), {right}));
    ASSERT_TRUE(solves(problem, schedule(), {left}));
  }
}

TEST_P(SplitBlocks, TakePackedSequencesAndLeaveOtherTokensAlone) {
  const AttentionSetup common{.causal = Causal::bottom_right, .lse = true};
  for (const AttentionSetup& setup : {common, with_general_options(common, {2, 700})}) {
    EXPECT_TRUE(solves(
        varlen_problem(type(), uniform({90, 2, 8}, 2), uniform({700, 1, 8}, 2),
                       uniform({700, 1, 8}), {{3, 4, 4, 80, 85}, {5, 400, 430, 690, 690}}, setup),
        schedule()));
  }
}

TEST_P(SplitBlocks, KeepTheDigitsOfPartsThatCancel) {
  // The mean of the first half lies between two numbers of the type.
  const double step = std::max(limits_of(type()).epsilon, 0x1p-10);
  const Values v = tabulated(
      {512, 8}, [&](const Dims& i) { return i[0] < 256 ? 1 + double(i[0] % 2) * step : -1; });
  const Values q = tabulated({19, 8}, [](const Dims& /*i*/) { return 0.; });
  const Problem problem = attention_problem(type(), q, uniform({512, 8}), v);
  const Trial trial(problem, {right});
  const detail::ForcedSchedule force(schedule());
  trial.run();
  for (const double result : trial.output().values().elements)
    ASSERT_NEAR(result, step / 4, step / 64);
}

TEST_P(SplitBlocks, CarryWithinTheirParts) {
  if (!on_gpu()) GTEST_SKIP() << "16-bit sums carry only after very many keys";
  const detail::ForcedWorkspaceLimit room_for_two_parts(4 << 10);
  EXPECT_TRUE(solves(random_head(type(), 17, 140'000, 8, {.lse = true}), schedule(), {right}));
}

using SplitBlocksChoice = VariantTest;
QUERN_TEST_VARIANTS(SplitBlocksChoice, any_schedule);

TEST_P(SplitBlocksChoice, SplitsLongKeysForOneBlock) {
  if (!runs_gpu_kernels()) GTEST_SKIP() << "a host's choice depends on its threads";
  const bool has_warpgroups = has_schedule("warpgroups") && holds_type("warpgroups", type());
  const std::string_view expected = split_block_schedules[has_warpgroups ? 1 : 0];
  EXPECT_TRUE(chooses(random_head(type(), 32, 5000, 8), expected, {right}));
  const Values keys = uniform({5000, 1, 8});
  EXPECT_TRUE(chooses(varlen_problem(type(), uniform({1, 1, 8}), keys, keys, {{0, 1}, {0, 5000}}),
                      expected, {right}));
}

}  // namespace
}  // namespace quern::test
