// Calls that would outgrow the workspace, at a limit so low that small ones do.
#include <quern/workspace.hpp>

#include "core/runtime/schedule.hpp"
#include "tests/cases/attention.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/harness/fixtures.hpp"

namespace quern::test {
namespace {

class Slabs : public VariantTest {
 protected:
  void SetUp() override {
    VariantTest::SetUp();
    if (runs_simd_kernels()) GTEST_SKIP() << "this space copies no tensor";
  }

  /// With room for so many elements.
  static testing::AssertionResult solves_within(Index elements, const Problem& problem,
                                                const Layout& layout = left) {
    const Trial trial(problem, {layout});
    const detail::ForcedSchedule force(schedule());
    const std::size_t whole = trace_of([&] { trial.run(); }).kernels.size();
    trial.restore();
    const detail::ForcedWorkspaceLimit limit(elements * size_of(type()));
    if (trace_of([&] { trial.run(); }).kernels.size() <= whole) {
      return trial.failure() << "it was not cut";
    }
    return trial.verdict();
  }
};

using MatmulSlabs = Slabs;
QUERN_TEST_VARIANTS(MatmulSlabs, "repack", "split");

MatmulSetup full_epilogue(const Dims& c) {
  return {.alpha = 0.5,
          .beta = 2,
          .bias = uniform(c),
          .activation = Activation::relu,
          .preactivation = true};
}

TEST_P(MatmulSlabs, CutRowsAndColumns) {
  for (const Dims& c : {Dims{300, 19}, Dims{19, 300}, Dims{90, 70}}) {
    const Problem problem = random_product(type(), c[0], c[1], 41, full_epilogue(c));
    EXPECT_TRUE(solves_within(4096, problem, left));
    EXPECT_TRUE(solves_within(4096, problem, right));
  }
}

TEST_P(MatmulSlabs, CutBatchesWhetherOrNotTheyShareAnOperand) {
  const Dims c{3, 5, 17, 19};
  for (const Dims& b : {Dims{3, 5, 21, 19}, Dims{3, 1, 21, 19}, Dims{5, 21, 19}}) {
    EXPECT_TRUE(solves_within(4096, random_matmul(type(), {3, 5, 17, 21}, b, c, full_epilogue(c))));
  }
}

TEST_P(MatmulSlabs, CutALongDepthAndFinishOnce) {
  if (schedule() != "repack") GTEST_SKIP() << "so few sums fit";
  for (const Dims& c : {Dims{1, 1}, Dims{3, 5}, Dims{17, 19}}) {
    EXPECT_TRUE(solves_within(8192, random_product(type(), c[0], c[1], 5000, full_epilogue(c))));
  }
}

using AttentionSlabs = Slabs;
QUERN_TEST_VARIANTS(AttentionSlabs, "repack", "split");

TEST_P(AttentionSlabs, CutSequencesGroupsAndHeadsWithEveryOption) {
  const AttentionSetup setup = with_general_options(
      {.causal = Causal::bottom_right, .kv_lengths = Values{{3}, {21, 9, 17}}, .lse = true},
      {3, 6, 19, 21});
  const Problem problem =
      random_attention(type(), {3, 6, 19, 8}, {3, 2, 21, 8}, {3, 2, 21, 8}, setup);
  for (const Index room : {1000, 4000}) {
    EXPECT_TRUE(solves_within(room, problem, left));
    EXPECT_TRUE(solves_within(room, problem, right));
  }
}

TEST_P(AttentionSlabs, CutPackedSequencesByHeads) {
  if (!has_schedule("attention_varlen", schedule())) GTEST_SKIP() << "it splits no packed keys";
  const Problem problem =
      varlen_problem(type(), uniform({30, 4, 8}), uniform({40, 2, 8}), uniform({40, 2, 8}),
                     {{2, 9, 28}, {0, 21, 40}}, with_general_options({.lse = true}, {4, 40}));
  EXPECT_TRUE(solves_within(1200, problem));
}

TEST_P(AttentionSlabs, CutPagedSequences) {
  if (schedule() != "split") GTEST_SKIP() << "pages are never copied";
  // A cut is only made where the sequences' partial results outweigh the teams' own.
  const Problem problem = paged_problem(type(), uniform({9, 4, 2, 8}),
                                        random_cache({70, 3, 41, 0, 16, 17, 64, 1, 33}, 16, 2),
                                        {.dropout = {.p = 0.25, .seed = 7}, .lse = true});
  EXPECT_TRUE(solves_within(150, problem));
}

TEST(WorkspaceLimit, HoldsWhereTheLibraryChooses) {
  constexpr ElementType type = ElementType::float64;
  constexpr Index limit = 256 << 10;
  // The second has heads that fit one by one, and the third one that does not. The last would
  // gain from more parts of its keys than fit.
  for (const Problem& problem : {random_product(type, 65, 17, 4099),
                                 random_attention(type, {8, 17, 8}, {8, 700, 8}, {8, 700, 8}),
                                 random_head(type, 17, 2500, 8), random_head(type, 70, 2500, 40)}) {
    const Trial trial(problem, {left});
    trial.run();  // Kokkos allocates its scratch once
    release_workspace();
    const detail::ForcedWorkspaceLimit forced(limit);
    EXPECT_LE(trace_of([&] { trial.run(); }).allocated_bytes, limit) << problem.operation;
    EXPECT_TRUE(trial.verdict());
  }
}

}  // namespace
}  // namespace quern::test
